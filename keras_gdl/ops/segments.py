"""Gathers and reductions along the first axis, by int64 indices in any order.

The callers check the indices. Under XLA they can't, so a bad one gives NaN here.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from keras_gdl.ops import placement, tracing
from keras_gdl.ops.tensors import Size, size_of
from keras_gdl.runtime import paths

Linear = Callable[[tf.Tensor], tf.Tensor]

# The most terms that are added in float32. The error of such a sum grows with their
# number: a million times 0.1 comes out 1% too large.
SHORT_SUM = 128


def gather(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    count = size_of(values)
    rows = _linear(
        lambda values: tf.gather(values, indices),
        lambda upstream: segment_sum(upstream, indices, count),
    )(values)
    return _spoil_under_xla(rows, indices, count)


@tracing.replaceable
def segment_sum(values: tf.Tensor, segments: tf.Tensor, count: Size) -> tf.Tensor:
    sums = _linear(
        lambda values: _accurate_sum(values, segments, count),
        lambda upstream: gather(upstream, segments),
    )(values)
    return _spoil_under_xla(sums, segments, count)


def for_each_row(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """`values` broadcast along the first axes of `like`, as a bias is.

    The gradient of a plain broadcast is a long sum in float32.
    """
    axes = list(range(len(like.shape) - len(values.shape)))
    if tracing.for_export():
        return values
    return _linear(
        lambda values: tf.broadcast_to(values, tf.shape(like)),
        lambda rows: tf.cast(
            tf.reduce_sum(tf.cast(rows, tf.float64), axes), rows.dtype
        ),
    )(values)


@tracing.replaceable
def segment_max(values: tf.Tensor, segments: tf.Tensor, count: Size) -> tf.Tensor:
    """Zero for an empty segment. NaN wins, and a tie goes to the first row.

    The stock op would lose NaN, and split the gradient between tied rows.
    """
    if not values.dtype.is_floating:
        best = tf.math.unsorted_segment_max(values, segments, count)
        return tf.where(best == values.dtype.min, tf.zeros([], values.dtype), best)
    keys = tf.maximum(tf.stop_gradient(values), values.dtype.min)
    best = tf.math.unsorted_segment_max(keys, segments, count)
    if placement.has_gpu():
        # Only the host compares int32, and only it finds segments' minima of int64.
        total = tf.cast(size := size_of(values), tf.float64)
        rows = tf.cast(tf.range(size, dtype=tf.int64), tf.float64)
    else:
        rows = tf.range(total := tf.shape(values)[0])
    rows = along_rows(rows, values)
    ranks = tf.where(tf.equal(keys, tf.gather(best, segments)), rows, total)
    ranks = tf.where(tf.math.is_nan(values), rows - total, ranks)
    winners = tf.math.unsorted_segment_min(ranks, segments, count)
    wins = tf.equal(ranks, tf.gather(winners, segments))
    won = tf.where(wins, values, tf.zeros([], values.dtype))
    sums = tf.math.unsorted_segment_sum(won, segments, count)
    return _spoil_under_xla(sums, segments, count)


def segment_sizes(segments: tf.Tensor, count: Size, dtype: tf.DType) -> tf.Tensor:
    # Counted in integers, because a float32 sum of ones stalls at 2**24.
    return tf.cast(segment_sum(tf.ones_like(segments), segments, count), dtype)


def aggregate(
    values: tf.Tensor, segments: tf.Tensor, count: Size, aggregation: str
) -> tf.Tensor:
    """The sum, mean or max of each segment, and zero for an empty one."""
    if aggregation == "max":
        return segment_max(values, segments, count)
    sums = segment_sum(values, segments, count)
    return divide_by_sizes(sums, segments) if aggregation == "mean" else sums


def divide_by_sizes(sums: tf.Tensor, segments: tf.Tensor) -> tf.Tensor:
    sizes = segment_sizes(segments, size_of(sums), sums.dtype)
    return sums / along_rows(tf.maximum(sizes, 1), sums)


def count_segments(segments: tf.Tensor) -> tf.Tensor:
    """One more than the largest index, and 0 where there is none."""
    with placement.beside(segments) as near:
        return tf.reduce_max(tf.concat([near, [-1]], 0)) + 1


def segments_of_sizes(sizes: tf.Tensor, total: Size) -> tf.Tensor:
    """0 repeated `sizes[0]` times, then 1 repeated `sizes[1]` times, and so on."""
    ends = tf.cumsum(sizes)
    with placement.on_host():
        places = total + 1
    numbers = tf.cumsum(segment_sizes(ends, places, tf.int64))[:-1]
    if tracing.for_xla():
        return tf.where(tf.reduce_any(sizes < 0), tf.constant(-1, tf.int64), numbers)
    return numbers


def ranks_within(segments: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """How many rows of its segment come before each row. `segments` must ascend."""
    starts = tf.cumsum(sizes) - sizes
    return tf.range(size_of(segments), dtype=tf.int64) - tf.gather(starts, segments)


@tracing.replaceable
def distinct(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct keys in ascending order, and each key's place among them.

    The keys must not be negative.
    """
    # Hashing first leaves less to sort.
    found, places = tf.unique(keys)
    order = tf.argsort(found)
    ranks = tf.cast(tf.math.invert_permutation(order), tf.int64)
    return tf.gather(found, order), tf.gather(ranks, places)


def indices_where(mask: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.where(mask), [-1])


def along_rows(vector: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """`vector`, shaped to broadcast with one value for each row of `like`."""
    return tf.reshape(vector, [-1] + [1] * (like.shape.rank - 1))


def weighted(values: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """Each row times its weight, if there are any."""
    return values if weights is None else values * along_rows(weights, values)


def _linear(function: Linear, transposed: Linear) -> Linear:
    """`function`, whose gradient is `transposed`. An exported graph can't keep that."""

    @tf.custom_gradient
    def with_gradient(values: tf.Tensor) -> tuple[tf.Tensor, Linear]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            result = transposed(tf.convert_to_tensor(upstream))
            result.set_shape(values.shape)
            return result

        return function(values), gradient

    def apply(values: tf.Tensor) -> tf.Tensor:
        values = tf.convert_to_tensor(values)
        is_plain = tracing.for_export() or not values.dtype.is_floating
        return function(values) if is_plain else with_gradient(values)

    return apply


def _accurate_sum(values: tf.Tensor, segments: tf.Tensor, count: Size) -> tf.Tensor:
    def short() -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, segments, count)

    def long() -> tf.Tensor:
        sums = tf.math.unsorted_segment_sum(
            tf.cast(values, tf.float64), segments, count
        )
        return tf.cast(sums, values.dtype)

    # A GPU has no such sum of int64. These are counts, which float64 holds exactly.
    if values.dtype == tf.int64 and placement.has_gpu():
        return long()
    if not values.dtype.is_floating or values.dtype == tf.float64 or tracing.for_onnx():
        return short()
    # There a branch would wait for the host.
    if tracing.for_xla() or paths.gpus():
        return long()
    keys = tf.cast(tf.reshape(segments, [-1]), tf.int64)
    sizes = tf.raw_ops.DenseBincount(
        input=keys, size=tf.cast(count, tf.int64), weights=tf.zeros([0], tf.int32)
    )
    sums = tf.cond(tf.reduce_max(sizes) > SHORT_SUM, long, short)
    rows = tf.TensorShape([tf.get_static_value(count)])
    sums.set_shape(rows.concatenate(values.shape[len(segments.shape) :]))
    return sums


def _spoil_under_xla(result: tf.Tensor, indices: tf.Tensor, count: Size) -> tf.Tensor:
    if not (tracing.for_xla() and result.dtype.is_floating):
        return result
    is_valid = tf.reduce_all((indices >= 0) & (indices < count))
    return tf.where(is_valid, result, tf.constant(math.nan, result.dtype))
