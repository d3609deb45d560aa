from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_choice
from keras_gdl.layers.base import register
from keras_gdl.layers.clustered import Clustered
from keras_gdl.ops import tensors
from keras_gdl.ops.pooling import pooling
from keras_gdl.ops.spline.layout import AGGREGATIONS


@register
class ClusterPooling(Clustered):
    """Aggregates the nodes of each cluster.

    Args:
        aggregation: `"max"`, `"mean"` or `"sum"`. Positions take `"mean"`.
        clusters: For one fixed graph, an `[N]` array that takes the place of the input.
            It is saved with the model, and makes the output's size static.

    Call arguments:
        x: `[N, C]` or `[B, N, C]` values.
        clusters: `[N]` cluster of each node, numbered from 0 to `M - 1`.

    Returns:
        `[M, C]` or `[B, M, C]`. Floats keep their type, so mixed precision doesn't
        round positions.

    Example:

    >>> x = np.array([[1.0], [5.0], [-3.0]], "float32")
    >>> gdl.layers.ClusterPooling()(x, np.array([0, 0, 1])).numpy()
    array([[ 5.], [-3.]], dtype=float32)
    """

    def __init__(
        self, aggregation: str = "max", clusters: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(clusters, **kwargs)
        self.aggregation = check_choice("aggregation", aggregation, AGGREGATIONS)

    def call(self, x: Any, clusters: Any = None) -> tf.Tensor:
        x, clusters = self.as_values(x), self.choose_clusters(clusters)
        tensors.check_known_rows("clusters", clusters, tensors.size_of(x, -2), "node")
        known = self.clusters
        count = None if known is None else int(known.max(initial=-1)) + 1

        def pool(x: tf.Tensor) -> tf.Tensor:
            pooled = pooling.pool_clusters(x, clusters, self.aggregation, count)
            pooled.set_shape([*x.shape[:-2], count, x.shape[-1]])
            return pooled

        return pooling.exactly(pool, x)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("aggregation")
