from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_choice
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import tensors
from keras_gdl.ops.pooling import pooling
from keras_gdl.ops.spline.layout import AGGREGATIONS


@register
class GlobalGraphPooling(GraphLayer):
    """Aggregates the nodes of each graph.

    Args:
        aggregation: `"mean"`, `"sum"` or `"max"`. An empty graph gets zeros.

    Call arguments:
        x: `[N, C]` or `[B, N, C]` values.
        graph_sizes: `[G]` nodes in each graph.

    Returns:
        `[G, C]` or `[B, G, C]`.

    Example:

    >>> x = np.array([[1.0], [3.0]], "float32")
    >>> gdl.layers.GlobalGraphPooling()(x, np.array([2, 0])).numpy()
    array([[2.], [0.]], dtype=float32)
    """

    def __init__(self, aggregation: str = "mean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.aggregation = check_choice("aggregation", aggregation, AGGREGATIONS)

    def call(self, x: Any, graph_sizes: Any) -> tf.Tensor:
        x, sizes = self.as_values(x), tensors.as_indices("graph_sizes", graph_sizes)
        return pooling.exactly(pooling.pool_graphs, x, sizes, self.aggregation)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("aggregation")
