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
    largest = tf.where(segments.segment_sizes(keys, count, tf.int64) > 0, largest, zero)
    return largest + segment_sum(_nans(values), keys, count)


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
    return tf.reduce_max(values, 1) + tf.reduce_sum(_nans(values), 1)


def table_max(table: Table, rows: tf.Tensor) -> tf.Tensor:
    return table.combine(rows, "max") + table.combine(_nans(rows), "add")


def _nans(values: tf.Tensor) -> tf.Tensor:
    """NaN where `values` is, else 0. A maximum in onnxruntime may drop NaN."""
    return tf.where(tf.math.is_nan(values), values, tf.zeros([], values.dtype))
