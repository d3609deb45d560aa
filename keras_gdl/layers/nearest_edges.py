from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_integer, check_positive
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops.geometry import neighbours
from keras_gdl.ops.geometry.points import as_points, for_search
from keras_gdl.ops.tensors import MAX_COUNT


@register
class NearestEdges(GraphLayer):
    """Links each target to the `k` nearest sources of its own graph.

    Without `targets`, the points are their own targets, and none is its own neighbour.
    Features can serve as positions, as in Wang et al. (2019), "Dynamic Graph CNN".

    Args:
        k: The most edges that end in a target. A small graph gives fewer. A call may
            find 2**28 edges, or 64 for each target if those are more.
        radius: If given, sources that are farther away are left out. One at the very
            radius is inside, however it was rounded, as in `Graph.from_points`.

    Call arguments:
        positions: `[N, P]` coordinates of the sources.
        graph_ids: Optional `[N]` graph of each source.
        targets: Optional `[M, P]` coordinates, which column 1 of the edges indexes.
        target_ids: `[M]` graph of each target, if there are `graph_ids`.

    Returns:
        `[E, 2]` rows of `(source, target)`, ordered by target and then by distance.
        Ties go to the lower index.

    Example:

    >>> positions = np.array([[0.0], [1.0], [3.0]])
    >>> gdl.layers.NearestEdges(1)(positions).numpy().tolist()
    [[1, 0], [0, 1], [1, 2]]
    """

    def __init__(self, k: int, radius: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = check_integer("k", k, high=MAX_COUNT - 1)
        self.radius = None if radius is None else check_positive("radius", radius)

    def call(
        self,
        positions: Any,
        graph_ids: Any = None,
        targets: Any = None,
        target_ids: Any = None,
    ) -> tf.Tensor:
        points = as_points(positions, graph_ids, targets, target_ids, self.wide_dtype)
        radius = neighbours.within_radius(self.radius)
        return neighbours.nearest_edges(*for_search(points), self.k, *radius)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("k", "radius")
