"""Picks each row's best scores, with ties settled alike in every runtime."""

import math

import tensorflow as tf

from keras_gdl.ops import segments, tracing
from keras_gdl.ops.onnx import primitives
from keras_gdl.ops.placeholders import onnx_node
from keras_gdl.ops.tensors import MAX_COUNT, Size, size_of

# A key below all that matter. `top_k` must not get the type's lowest.
_NO_KEY = -MAX_COUNT * (MAX_COUNT + 1)


def largest(
    scores: tf.Tensor, labels: tf.Tensor, count: tf.Tensor, least: float, none: Size
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's `count` largest scores and their labels. The lower label wins a tie.

    `scores` must not be empty. `labels` has its shape, or is one row for all. A score
    below `least` gets the label `none`, and so does the filling of a row that is short.
    """
    rows, columns = (tf.cast(size_of(scores, axis), tf.int64) for axis in (0, 1))
    taken = tf.minimum(count + 1, columns)
    best, places = top_k(scores, taken)
    # The spare slots of a GPU's kernel have no column.
    found = take_in_rows(labels, tf.minimum(tf.maximum(places, 0), columns - 1))
    missing = tf.stack([rows, count + 1 - taken])
    best = tf.concat([best, tf.fill(missing, tf.constant(-math.inf, best.dtype))], 1)
    found = tf.concat([found, tf.zeros(missing, tf.int64)], 1)[:, :-1]
    best, following = best[:, :-1], best[:, 1:]
    counts = best >= least
    # Only rows with a tie are looked at again, and the first so that there is one.
    is_tied = tf.reduce_any(tf.equal(best, following) & counts, 1)
    tied = tf.concat([tf.zeros([1], tf.int64), segments.indices_where(is_tied)], 0)
    own = labels if labels.shape.rank == 1 else tf.gather(labels, tied)
    settled = _settle_ties(
        tf.gather(scores, tied),
        tf.gather(best, tied),
        tf.gather(found, tied),
        own,
        count,
    )
    later = rows + tf.cumsum(tf.cast(is_tied, tf.int64))
    chosen = tf.where(is_tied, later, tf.range(rows, dtype=tf.int64))
    found = tf.gather(tf.concat([found, settled], 0), chosen)
    return best, tf.where(counts, found, tf.cast(none, tf.int64))


def _settle_ties(
    scores: tf.Tensor,
    best: tf.Tensor,
    found: tf.Tensor,
    labels: tf.Tensor,
    count: tf.Tensor,
) -> tf.Tensor:
    """Picks anew by one integer key, which holds a score's rank above its label."""
    is_lower = best < tf.concat([best[:, :1], best[:, :-1]], 1)
    ranks = tf.cumsum(tf.cast(is_lower, tf.int64), axis=1) * -MAX_COUNT
    # All that tie for the last place compete for it, whether they were found or not.
    last, no_key = best[:, -1:], tf.constant(_NO_KEY, tf.int64)
    certain = tf.where(best > last, ranks - found, no_key)
    rivals = tf.where(tf.equal(scores, last), ranks[:, -1:] - labels, no_key)
    return ranks - top_k(tf.concat([certain, rivals], 1), count)[0]


@tracing.replaceable
def top_k(keys: tf.Tensor, count: Size) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's `count` largest keys in order, and their columns. Ties come in any
    order, and no key that matters may be its type's lowest."""
    best, places = tf.math.top_k(keys, tf.cast(count, tf.int32))
    return best, tf.cast(places, tf.int64)


@tracing.onnx_form_of(top_k)
def _top_k_in_onnx(keys: tf.Tensor, count: Size) -> list[tf.Tensor]:
    return primitives.top_k(keys, count, largest=True)


@tracing.replaceable
def take_in_rows(values: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """`values[i, columns[i, j]]`. A vector of values serves every row."""
    return tf.gather(values, columns, batch_dims=values.shape.rank - 1)


@tracing.onnx_form_of(take_in_rows)
def _take_in_onnx(values: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    if values.shape.rank == 1:
        return tf.gather(values, columns)
    spec = tf.TensorSpec(columns.shape, values.dtype)
    return onnx_node("GatherElements", [values, columns], [spec], axis=1)[0]
