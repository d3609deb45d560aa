"""The heat equation, solved on a basis."""

import tensorflow as tf

from keras_gdl.ops.pooling.pooling import pool_graphs
from keras_gdl.ops.spectral.basis import Basis
from keras_gdl.ops.tensors import size_of


def areas(basis: Basis) -> tf.Tensor:
    """Of each surface, in a shape that broadcasts with its eigenvalues."""
    mass = tf.expand_dims(basis.mass, 1)
    if basis.sizes is not None:
        return pool_graphs(mass, basis.sizes, "sum")
    sizes = tf.reshape(tf.cast(size_of(mass), tf.int64), [1])
    return tf.reshape(pool_graphs(mass, sizes, "sum"), [1])


def diffuse(nodes: tf.Tensor, basis: Basis, times: tf.Tensor) -> tf.Tensor:
    """`[N, B, C]` after `[C]` times. Heat doesn't flow backwards: less than 0 is 0."""
    values = tf.expand_dims(tf.expand_dims(basis.values, -1), -1)
    times = tf.where(times < 0, tf.zeros_like(times), times)
    return basis.expand(basis.project(nodes) * tf.exp(-values * times))
