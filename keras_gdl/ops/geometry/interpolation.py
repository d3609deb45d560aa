"""Values between points, by inverse squared distances."""

import tensorflow as tf

from keras_gdl.ops import segments, tensors, tracing
from keras_gdl.ops.geometry.neighbours import nearest_sources
from keras_gdl.ops.geometry.points import Points
from keras_gdl.ops.pooling.pooling import along_nodes
from keras_gdl.ops.tensors import size_of


def interpolate(x: tf.Tensor, points: Points, k: int) -> tf.Tensor:
    table = tf.ensure_shape(nearest_sources(*points, k), [None, k])
    return blend(x, points.positions, points.targets, table)


@tracing.replaceable
def blend(
    x: tf.Tensor, positions: tf.Tensor, targets: tf.Tensor, table: tf.Tensor
) -> tf.Tensor:
    """`table` is that of `nearest_sources`."""
    x = tensors.check_rows("positions", positions, size_of(x, -2), "node", guarded=x)
    offsets = _rows(positions, table) - tf.expand_dims(targets, 1)
    squares = tf.reduce_sum(offsets * offsets, axis=2)
    # Relative to the nearest source's, no weight overflows, and a coincident source
    # leaves none to the others. The factor cancels, so it needs no gradient.
    nearest, one = tf.stop_gradient(squares[:, :1]), tf.ones([], squares.dtype)
    is_apart = squares > 0
    weights = tf.where(is_apart, nearest / tf.where(is_apart, squares, one), one)
    weights = tf.where(table < size_of(positions), weights, tf.zeros_like(one))
    total = tf.reduce_sum(weights, axis=1, keepdims=True)
    weights = tf.cast(weights / tf.where(total > 0, total, one), x.dtype)

    def mix(values: tf.Tensor) -> tf.Tensor:
        shares = tf.reshape(weights, [-1, table.shape[1]] + [1] * (x.shape.rank - 1))
        return tf.reduce_sum(shares * _rows(values, table), axis=1)

    return along_nodes(x, mix)


def _rows(values: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
    """Zeros where the table has no source."""
    padding = [[0, 1]] + [[0, 0]] * (values.shape.rank - 1)
    return segments.gather(tf.pad(values, padding), table)
