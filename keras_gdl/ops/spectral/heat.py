"""The heat equation, solved on a basis."""

import tensorflow as tf

from keras_gdl.ops.spectral.basis import Basis


def diffuse(nodes: tf.Tensor, basis: Basis, times: tf.Tensor) -> tf.Tensor:
    """`[N, B, C]` after `[C]` times. Heat doesn't flow backwards: less than 0 is 0."""
    values = tf.expand_dims(tf.expand_dims(basis.values, -1), -1)
    times = tf.where(times < 0, tf.zeros_like(times), times)
    return basis.expand(basis.project(nodes) * tf.exp(-values * times))
