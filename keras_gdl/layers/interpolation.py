from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_integer
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import tensors
from keras_gdl.ops.geometry.interpolation import interpolate
from keras_gdl.ops.geometry.neighbours import MAX_TABLE_WIDTH
from keras_gdl.ops.geometry.points import as_points, for_search
from keras_gdl.ops.pooling import pooling


@register
class Interpolation(GraphLayer):
    """Gives each target the mean of its nearest sources' rows, weighted by `1 / d²`.

    This is the feature propagation of Qi et al. (2017), "PointNet++". A source at the
    target's very place wins, and several such share equally. A target whose graph has
    no source gets zeros. Gradients reach the values and both sets of positions.

    Args:
        k: The number of sources, at most 256.

    Call arguments:
        x: `[N, C]` or `[B, N, C]` values of the sources.
        positions: `[N, P]` coordinates of the sources.
        targets: `[M, P]` coordinates.
        graph_ids: Optional `[N]` graph of each source.
        target_ids: `[M]` graph of each target, if there are `graph_ids`.

    Returns:
        `[M, C]` or `[B, M, C]`. Floats keep their type.

    Example:

    >>> x, positions = np.array([[0.0], [10.0]], "float32"), np.array([[0.0], [3.0]])
    >>> gdl.layers.Interpolation()(x, positions, np.array([[1.0], [3.0]])).numpy()
    array([[ 2.], [10.]], dtype=float32)
    """

    def __init__(self, k: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = check_integer("k", k, high=MAX_TABLE_WIDTH)

    def call(
        self,
        x: Any,
        positions: Any,
        targets: Any,
        graph_ids: Any = None,
        target_ids: Any = None,
    ) -> tf.Tensor:
        if targets is None:
            raise ValueError(
                "`targets` must be the places to interpolate at, not None."
            )
        x = self.as_values(x)
        points = as_points(positions, graph_ids, targets, target_ids, self.wide_dtype)
        count = tensors.size_of(x, -2)
        tensors.check_known_rows("positions", points.positions, count, "node")
        return pooling.exactly(interpolate, x, for_search(points), self.k)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("k")
