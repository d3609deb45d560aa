"""Signals on one graph as `[N, B, C]`, so that a node's row holds all of its values."""

import math

import tensorflow as tf

from keras_gdl.ops import placement, tracing
from keras_gdl.ops.tensors import Size, check_nodes, require, size_of


def nodes_first(nodes: tf.Tensor) -> tf.Tensor:
    """From `[N, C]` or `[B, N, C]`."""
    if nodes.shape.rank == 2:
        return tf.expand_dims(nodes, 1)
    return tf.transpose(nodes, [1, 0, 2])


def signals_first(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Back to the layout of `like`."""
    if like.shape.rank == 2:
        return tf.squeeze(values, 1)
    return tf.transpose(values, [1, 0, 2])


def mix_channels(values: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    count, signals, channels = (size_of(values, axis) for axis in range(3))
    mixed = tf.matmul(
        placement.reshape(values, lambda: [count * signals, channels]), matrix
    )
    return placement.reshape(mixed, lambda: [count, signals, matrix.shape[1]])


def check_channels(nodes: tf.Tensor, channels: int) -> tf.Tensor:
    """Returns `nodes`, which must have the `channels` that a layer was built for."""
    check_nodes("nodes", nodes.shape)
    if nodes.shape[-1] != channels:
        raise ValueError(
            f"This layer was built for `nodes` with {channels} channels. "
            f"Received: shape {nodes.shape}."
        )
    return nodes


def check_count(nodes: tf.Tensor, count: Size, axis: int = 0) -> tf.Tensor:
    """Returns `nodes`, which must have a graph's `count` nodes along `axis`."""
    given = size_of(nodes, axis)
    message = "The graph has {} nodes, but `nodes` has {} in its second last axis."
    if not (isinstance(given, int) and isinstance(count, int)):
        with placement.on_host():
            is_equal = tf.equal(tf.cast(given, tf.int64), count)
        return require(is_equal, nodes, message, lambda: (count, given))
    if given != count:
        raise ValueError(message.format(count, given))
    return nodes


def spoil_under_xla(values: tf.Tensor, is_bad: tf.Tensor) -> tf.Tensor:
    """XLA can't raise, so there bad input gives NaN."""
    if not tracing.for_xla():
        return values
    return tf.where(is_bad, tf.constant(math.nan, values.dtype), values)
