from typing import Any

import tensorflow as tf

from keras_gdl.layers.base import register
from keras_gdl.layers.clustered import Clustered
from keras_gdl.ops.pooling import pooling


@register
class ClusterUnpooling(Clustered):
    """Gives each node its cluster's values: `out[i] = x[clusters[i]]`.

    Args:
        clusters: For one fixed graph, an `[N]` array that takes the place of the input,
            and is saved with the model.

    Call arguments:
        x: `[M, C]` or `[B, M, C]` values of the clusters.
        clusters: `[N]` cluster of each node.

    Returns:
        `[N, C]` or `[B, N, C]`.

    Example:

    >>> x = np.array([[5.0], [-3.0]], "float32")
    >>> gdl.layers.ClusterUnpooling()(x, np.array([0, 0, 1])).numpy()
    array([[ 5.], [ 5.], [-3.]], dtype=float32)
    """

    def __init__(self, clusters: Any = None, **kwargs: Any) -> None:
        super().__init__(clusters, **kwargs)

    def call(self, x: Any, clusters: Any = None) -> tf.Tensor:
        x, clusters = self.as_values(x), self.choose_clusters(clusters)
        return pooling.exactly(pooling.unpool, x, clusters)

    def get_config(self) -> dict[str, Any]:
        return self.config_with()
