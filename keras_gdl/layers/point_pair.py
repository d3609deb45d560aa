from typing import Any

import tensorflow as tf

from keras_gdl.layers.base import register
from keras_gdl.layers.edge_coordinates import EdgeCoordinates
from keras_gdl.ops import placement, tensors
from keras_gdl.ops.geometry.point_pair import point_pair
from keras_gdl.ops.geometry.points import as_points


@register
class PointPair(EdgeCoordinates):
    """Point-pair features as pseudo-coordinates, after Drost et al. (2010).

    They are `(ρ / M, ∠(n, d) / π, ∠(m, d) / π, ∠(n, m) / π)`, where `ρ` is the length
    of `d = positions[source] - positions[target]`, `n` is the target's normal, `m` is
    the source's, and `M` is the largest `ρ`. Rotation and translation change none of
    them. Neither does mirroring, so they can't tell left from right.

    Args:
        scale: `"graph"` or `"node"` takes `M` over the edges of each graph or target
            node; a number fixes it.

    Call arguments:
        positions: `[N, 3]` coordinates.
        normals: `[N, 3]` directions, of any length.
        edges: `[E, 2]` rows of `(source, target)`.
        graph_ids: Optional `[N]` graph of each node.

    Returns:
        `[E, 4]` values, in `[0, 1]` unless an edge exceeds a fixed `scale`. An angle
        with a vector of length 0 is 0.

    Example:

    >>> positions = np.array([[0.0, 0.0, 0.0], [2.0, 0.0, 0.0]])
    >>> normals = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0]])
    >>> gdl.layers.PointPair(8.0)(positions, normals, np.array([[1, 0]])).numpy()
    array([[0.25, 0.5 , 1.  , 0.5 ]], dtype=float32)
    """

    def __init__(self, scale: str | float = "graph", **kwargs: Any) -> None:
        super().__init__(scale, False, **kwargs)

    def call(  # type: ignore[override]
        self, positions: Any, normals: Any, edges: Any, graph_ids: Any = None
    ) -> tf.Tensor:
        dtype = self.wide_dtype
        positions, ids = as_points(positions, graph_ids, None, None, dtype, 3)[:2]
        normals = tf.cast(tensors.as_positions(normals, dtype, 3, "normals"), dtype)
        tensors.check_known_rows("normals", normals, tensors.size_of(positions), "node")
        pseudo = placement.computed_once(
            point_pair, positions, normals, tensors.as_edges(edges), ids, self.scale
        )
        pseudo.set_shape([None, 4])
        return pseudo

    def get_config(self) -> dict[str, Any]:
        return self.config_with("scale")
