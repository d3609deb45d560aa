from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_positive
from keras_gdl.layers.base import GraphLayer, count_channels, register
from keras_gdl.ops import precision, segments, tensors
from keras_gdl.ops.pooling.normalization import standardize


@register
class GraphNormalization(GraphLayer):
    """Standardises each channel over each graph's nodes.

    `(x - mean) / sqrt(variance + epsilon) * scale + offset`, where `scale` and `offset`
    are learned, and start at 1 and 0. A graph's result doesn't depend on the rest of
    its batch, and is the same in training and in inference.

    Args:
        epsilon: Is added to the variance.

    Call arguments:
        x: `[N, C]` or `[B, N, C]` features.
        graph_sizes: `[G]` nodes in each graph.

    Returns:
        Features of the same shape.

    Example:

    >>> x = np.array([[1.0], [5.0], [7.0]], "float32")
    >>> gdl.layers.GraphNormalization()(x, np.array([2, 1])).numpy().round(3)
    array([[-1.], [ 1.], [ 0.]], dtype=float32)
    """

    def __init__(self, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon = check_positive("epsilon", epsilon)

    def build(self, x_shape: tuple[int | None, ...]) -> None:
        shape = (count_channels("x", x_shape),)
        self.scale = self.add_weight(name="scale", shape=shape, initializer="ones")
        self.offset = self.add_weight(name="offset", shape=shape, initializer="zeros")

    def call(self, x: Any, graph_sizes: Any) -> tf.Tensor:
        x = precision.unrounded(self.as_values(x))
        x = x if x.dtype == tf.float64 else self.widen(x)
        sizes = tensors.as_indices("graph_sizes", graph_sizes)
        if count_channels("x", x.shape) != self.scale.shape[0]:
            raise ValueError(
                f"`x` must have the {self.scale.shape[0]} channels that the layer was "
                f"built for. Received: shape {x.shape}."
            )
        y = self.widen(standardize(x, sizes, self.epsilon))
        scale, offset = (
            segments.for_each_row(self.widen(w), y) for w in (self.scale, self.offset)
        )
        y = tf.ensure_shape(y * scale + offset, x.shape)
        return tf.cast(y, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("epsilon")
