from typing import Any

import keras
import tensorflow as tf

from keras_gdl.layers.base import register
from keras_gdl.ops import tensors
from keras_gdl.ops.pooling.batch_normalization import normalize_batch


@register
class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's batch normalization, then an activation, with a kernel for training.

    Keras's own layer passes over its input some twenty times in a training step, which
    takes as long as a `SeparableSplineConv`. This one has the same weights and results.
    Its kernel takes `[N, C]` features on one replica. With other inputs, a mask or
    `renorm`, it runs Keras's code.

    Args:
        activation: A Keras activation. ReLU runs inside the kernel.
        **kwargs: The arguments of `keras.layers.BatchNormalization`.

    Example:

    >>> layer = gdl.layers.BatchNormalization(activation="relu")
    >>> layer(np.array([[1.0], [5.0]], "float32"), training=True).numpy().round(2)
    array([[0.], [1.]], dtype=float32)
    """

    def __init__(self, *, activation: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = keras.activations.get(activation)
        # XLA would compile anew for each number of nodes.
        self.supports_jit = False

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> tf.Tensor:
        is_plain = len(inputs.shape) == 2 and self.axis % 2 == 1 and mask is None
        is_alone = tf.distribute.get_strategy().num_replicas_in_sync == 1
        if self.renorm or not (training and self.trainable and is_plain and is_alone):
            return self.activation(super().call(inputs, training, mask))
        x = tf.cast(inputs, tensors.at_least_float32(inputs.dtype))
        ones = tf.ones(x.shape[1], x.dtype)
        scale = tf.cast(self.gamma, x.dtype) if self.scale else ones
        offset = tf.cast(self.beta, x.dtype) if self.center else 0 * ones
        rectifies = self.activation is keras.activations.relu
        y, *moments = normalize_batch(x, scale, offset, self.epsilon, int(rectifies))
        # A batch without rows has nothing to tell.
        rate = (1 - self.momentum) * tf.cast(tf.size(x) > 0, self.moving_mean.dtype)
        for moving, new in zip(
            (self.moving_mean, self.moving_variance), moments, strict=True
        ):
            moving.assign_add(rate * (tf.cast(new, moving.dtype) - moving))
        return tf.cast(y if rectifies else self.activation(y), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        activation = keras.activations.serialize(self.activation)
        return {**super().get_config(), "activation": activation}
