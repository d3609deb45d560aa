"""The ONNX forms of the segment reductions, for a vector of keys."""

import math

import tensorflow as tf

from keras_gdl.ops import segments, tracing
from keras_gdl.ops.onnx.primitives import scatter, scatter_sum, sort
from keras_gdl.ops.onnx.rows import Groups, Table, with_padding
from keras_gdl.ops.tensors import Size, size_of


@tracing.onnx_form_of(segments.segment_sum)
def segment_sum(values: tf.Tensor, keys: tf.Tensor, count: Size) -> tf.Tensor:
    # Scattering single numbers is cheaper than sorting them.
    if values.shape.rank == 1:
        return scatter_sum(tf.zeros([count], values.dtype), keys, values)
    table = Groups(keys).table()
    sums = tf.reduce_sum(tf.gather(with_padding(values), table.elements), 1)
    return table.spread(table.combine(sums, "add"), count)


@tracing.onnx_form_of(segments.segment_max)
def segment_max(values: tf.Tensor, keys: tf.Tensor, count: Size) -> tf.Tensor:
    if values.shape.rank > 1:
        table = Groups(keys).table()
        elements = without_padding(table.elements, size_of(keys))
        rows = row_max(tf.gather(with_padding(values), elements))
        return table.spread(table_max(table, rows), count)
    is_float = values.dtype.is_floating
    lowest = tf.constant(-math.inf if is_float else values.dtype.min, values.dtype)
    largest = scatter(tf.fill([count], lowest), keys, values, "max")
    zero = tf.zeros([], values.dtype)
    if not is_float:
        return tf.where(tf.equal(largest, lowest), zero, largest)
    # 0 for an empty segment, 2 for one with a NaN, and else 1.
    marks = scatter(tf.zeros([count], values.dtype), keys, _is_nan(values) + 1, "max")
    return tf.where(marks > 0, largest + _nan_where(marks - 1), zero)


@tracing.onnx_form_of(segments.distinct)
def distinct(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """ONNX's own Unique is slower, and has no kernel for a GPU."""
    # The extra key sorts first, and keeps TopK's k above zero.
    ordered, order = sort(tf.concat([tf.constant([-1], tf.int64), keys], 0))
    is_first = tf.not_equal(ordered[1:], ordered[:-1])
    ranks = tf.cumsum(tf.cast(is_first, tf.int64)) - 1
    places = scatter(tf.zeros([size_of(keys)], tf.int64), order[1:] - 1, ranks, "none")
    return tf.gather(ordered[1:], segments.indices_where(is_first)), places


def without_padding(elements: tf.Tensor, padding: Size) -> tf.Tensor:
    """For a maximum, each row repeats its first element instead."""
    return tf.where(elements < padding, elements, elements[:, :1])


def row_max(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(values, 1) + _nan_where(tf.reduce_sum(_is_nan(values), 1))


def table_max(table: Table, rows: tf.Tensor) -> tf.Tensor:
    return table.combine(rows, "max") + _nan_where(table.combine(_is_nan(rows), "max"))


def _is_nan(values: tf.Tensor) -> tf.Tensor:
    """As 1 or 0. A maximum in onnxruntime may drop NaN, so it is tracked apart."""
    return tf.cast(tf.math.is_nan(values), values.dtype)


def _nan_where(counts: tf.Tensor) -> tf.Tensor:
    """NaN for a positive count, and 0 for 0. onnxruntime's Where is far slower."""
    return tf.sqrt(-counts)
