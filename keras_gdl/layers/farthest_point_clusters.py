from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_positive
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops.geometry.points import as_points, for_search
from keras_gdl.ops.pooling import farthest_points


@register
class FarthestPointClusters(GraphLayer):
    """Picks centres that cover each graph evenly, and gives each point its nearest.

    A graph's first point is its first centre. Each next one is the point farthest from
    all before it, or the lowest index among equals. A point that is equally near to two
    centres joins the earlier. No place is picked twice, so no cluster is empty.

    Args:
        ratio: In `(0, 1]`. A graph of `n` points gets `ceil(ratio · n)` clusters, or
            one for each distinct place if those are fewer.

    Call arguments:
        positions: `[N, P]` coordinates.
        graph_ids: Optional `[N]` graph of each point.

    Returns:
        `[N]` cluster of each point, numbered graph by graph in the order of picking.

    Example:

    >>> positions = np.array([[0.0], [1.0], [9.0], [6.0]])
    >>> gdl.layers.FarthestPointClusters(0.5)(positions).numpy()
    array([0, 0, 1, 1])
    """

    def __init__(self, ratio: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio = check_positive("ratio", ratio)
        if self.ratio > 1:
            raise ValueError(
                "`ratio` is the share of the points that become centres, and must be "
                f"at most 1. Received: {ratio!r}."
            )

    def call(self, positions: Any, graph_ids: Any = None) -> tf.Tensor:
        points = for_search(
            as_points(positions, graph_ids, None, None, self.wide_dtype)
        )
        fraction = farthest_points.as_fraction(self.ratio)
        return farthest_points.clusters(points.positions, points.graph_ids, *fraction)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("ratio")
