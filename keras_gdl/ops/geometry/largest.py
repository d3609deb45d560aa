"""Picks each row's best scores, with ties settled alike in every runtime."""

import tensorflow as tf

from keras_gdl.ops import segments, tracing
from keras_gdl.ops.onnx.primitives import top_k
from keras_gdl.ops.tensors import size_of


@tracing.replaceable
def largest(scores: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's `count` largest scores and their columns, of which the lower wins a
    tie. A row must be longer than that."""
    best, found = tf.math.top_k(scores, tf.cast(count, tf.int32))
    return best, tf.cast(found, tf.int64)


@tracing.onnx_form_of(largest)
def _in_onnx(scores: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`TopK` may take and order ties in any way, so they are settled by the columns."""
    columns = tf.cast(size_of(scores, 1), tf.int64)
    best, found = top_k(scores, count + 1, largest=True)
    best, last, beyond = best[:, :-1], best[:, -2:-1], best[:, -1:]
    # The spare slots of a GPU's kernel have no column.
    found = tf.minimum(tf.maximum(found[:, :-1], 0), columns - 1)
    # Only a tie across the last place changes which columns are taken. Those rows, and
    # the first so that there is one, are searched again for their lowest tied columns.
    is_cut = ~(last > beyond) & (last > scores.dtype.min)
    rows = tf.concat([tf.zeros([1], tf.int64), segments.indices_where(is_cut[:, 0])], 0)
    numbers = tf.range(columns, dtype=tf.int64)
    is_tie = tf.equal(tf.gather(scores, rows), tf.gather(last, rows))
    lowest = top_k(tf.where(is_tie, numbers, columns), count, largest=False)[0]
    is_taken = ~(best > last) & is_cut
    places = tf.cumsum(tf.cast(is_cut, tf.int64)) * count
    places += tf.maximum(tf.cumsum(tf.cast(is_taken, tf.int64), axis=1) - 1, 0)
    found = tf.where(is_taken, tf.gather(tf.reshape(lowest, [-1]), places), found)
    steps = tf.cast(best < tf.concat([best[:, :1], best[:, :-1]], 1), tf.int64)
    offsets = tf.cumsum(steps, axis=1) * columns
    return best, top_k(offsets + found, count, largest=False)[0] - offsets
