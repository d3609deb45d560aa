from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_integer
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import tensors
from keras_gdl.ops.pooling import pooling


@register
class ToDense(GraphLayer):
    """Pads each graph's nodes to one length, for `Dense`, attention or matching.

    Args:
        size: The slots of each graph. A node that doesn't fit is an error.

    Call arguments:
        x: `[N, C]` values.
        graph_sizes: `[G]` nodes in each graph.
        slots: Optional `[N]` slot of each node, such as its grid cell. A slot takes the
            maximum of its nodes. By default, nodes fill the slots in order.

    Returns:
        `[G, size, C]` values, which are 0 in an empty slot, and a boolean `[G, size]`
        mask of the slots that hold a node.

    Example:

    >>> x = np.array([[1.0], [2.0], [3.0]], "float32")
    >>> dense, mask = gdl.layers.ToDense(2)(x, np.array([1, 2]))
    >>> dense.numpy()[..., 0].tolist(), mask.numpy().tolist()
    ([[1.0, 0.0], [2.0, 3.0]], [[True, False], [True, True]])
    """

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = check_integer("size", size, high=tensors.MAX_COUNT - 1)

    def call(
        self, x: Any, graph_sizes: Any, slots: Any = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        x = self.as_values(x)
        tensors.check_rank("x", x.shape, {2: "[num_nodes, channels]"})
        return pooling.to_dense(x, graph_sizes, slots, self.size)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("size")
