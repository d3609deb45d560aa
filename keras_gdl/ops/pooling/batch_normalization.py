"""Batch normalization of `[rows, channels]` in training, and ReLU if it `rectifies`."""

import functools
from typing import Any

import tensorflow as tf

from keras_gdl.ops.operation import operation

Three = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


@operation("BatchNormalization", is_exported=False)
def normalize_batch(
    x: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor, epsilon: float, rectifies: int
) -> Three:
    """The result, and the batch's mean and variance, which pass on no gradient."""
    mean, variance = _moments(x)
    y = (x - mean) * (scale * tf.math.rsqrt(variance + epsilon)) + offset
    y = tf.nn.relu(y) if rectifies else y
    return y, tf.stop_gradient(mean), tf.stop_gradient(variance)


@normalize_batch.gradients
def _gradients(op: tf.Operation, upstream: tf.Tensor, *_: Any) -> dict[str, Any]:
    given = normalize_batch.arguments_of(op)
    del given["offset"]
    y, mean, variance = op.outputs
    found = _differentiate(
        y=y, mean=mean, variance=variance, upstream=upstream, **given
    )
    return {
        name: functools.partial(found.__getitem__, place)
        for place, name in enumerate(("x", "scale", "offset"))
    }


@operation("BatchNormalizationGrad", is_exported=False)
def _differentiate(
    x: tf.Tensor,
    scale: tf.Tensor,
    y: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    upstream: tf.Tensor,
    epsilon: float,
    rectifies: int,
) -> Three:
    # Found anew, so that a second derivative follows them to `x`.
    mean, variance = _moments(x)
    inverse = tf.math.rsqrt(variance + epsilon)
    passed = upstream * tf.cast(y > 0, y.dtype) if rectifies else upstream
    standard = (x - mean) * inverse
    shift, slope = _mean(passed), _mean(passed * standard)
    rows = tf.cast(tf.shape(x)[0], x.dtype)
    for_x = scale * inverse * (passed - shift - standard * slope)
    return for_x, slope * rows, shift * rows


def _moments(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    mean = _mean(x)
    return mean, _mean(tf.square(x - mean))


def _mean(x: tf.Tensor) -> tf.Tensor:
    """Zeros, of no rows."""
    rows = tf.cast(tf.maximum(tf.shape(x)[0], 1), tf.float64)
    # Without `keepdims`, the gradient would wait for a GPU to work out a shape.
    sums = tf.reduce_sum(tf.cast(x, tf.float64), 0, keepdims=True)
    return tf.cast(tf.squeeze(sums, 0) / rows, x.dtype)
