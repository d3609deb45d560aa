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
    Its kernel takes `[N, C]` features on one replica. With other inputs or a mask, it
    runs Keras's code.

    `renorm=True` suits batches of one or two large graphs. A network would else learn
    to count on each batch's own moments, which it doesn't get in inference.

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
        if not (training and self.trainable and is_plain and is_alone):
            return self.activation(super().call(inputs, training, mask))
        x = tf.cast(inputs, tensors.at_least_float32(inputs.dtype))
        ones = tf.ones(x.shape[1], x.dtype)
        scale = tf.cast(self.gamma, x.dtype) if self.scale else ones
        offset = tf.cast(self.beta, x.dtype) if self.center else 0 * ones
        if self.renorm:
            stretch, shift = self._corrections(x)
            scale, offset = scale * stretch, offset + scale * shift
        rectifies = self.activation is keras.activations.relu
        y, mean, var = normalize_batch(x, scale, offset, self.epsilon, int(rectifies))
        # A batch without rows has nothing to tell.
        self._follow(mean, var, counts=tf.size(x) > 0)
        return tf.cast(y if rectifies else self.activation(y), self.compute_dtype)

    def _corrections(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """From the batch's moments to the moving ones (Ioffe, NeurIPS 2017)."""
        ones = tf.ones(x.shape[1], x.dtype)
        _, mean, variance = normalize_batch(tf.stop_gradient(x), ones, ones, 1.0, 0)
        usual = tf.maximum(tf.cast(self.renorm_stddev, x.dtype), self.epsilon**0.5)
        stretch = tf.sqrt(variance + self.epsilon) / usual
        shift = (mean - tf.cast(self.renorm_mean, x.dtype)) / usual
        rmin, rmax, dmax = map(self.renorm_clipping.get, ("rmin", "rmax", "dmax"))
        stretch = stretch if rmin is None else tf.maximum(stretch, rmin)
        stretch = stretch if rmax is None else tf.minimum(stretch, rmax)
        shift = shift if dmax is None else tf.clip_by_value(shift, -dmax, dmax)
        return tf.stop_gradient(stretch), tf.stop_gradient(shift)

    def _follow(self, mean: tf.Tensor, variance: tf.Tensor, counts: tf.Tensor) -> None:
        def move(moving: keras.Variable, new: tf.Tensor, momentum: float) -> None:
            rate = (1 - momentum) * tf.cast(counts, moving.dtype)
            moving.assign_add(rate * (tf.cast(new, moving.dtype) - moving))

        move(self.moving_mean, mean, self.momentum)
        if not self.renorm:
            move(self.moving_variance, variance, self.momentum)
            return
        deviation = tf.sqrt(variance + self.epsilon)
        move(self.renorm_mean, mean, self.renorm_momentum)
        move(self.renorm_stddev, deviation, self.renorm_momentum)
        move(self.moving_stddev, deviation, self.momentum)
        variance = tf.nn.relu(tf.square(self.moving_stddev) - self.epsilon)
        move(self.moving_variance, variance, momentum=0)

    def get_config(self) -> dict[str, Any]:
        activation = keras.activations.serialize(self.activation)
        return {**super().get_config(), "activation": activation}
