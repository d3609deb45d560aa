"""Values between points, by inverse squared distances."""

from typing import Any

import tensorflow as tf

from keras_gdl.ops import segments, tensors
from keras_gdl.ops.geometry.neighbours import nearest_sources
from keras_gdl.ops.geometry.points import Points
from keras_gdl.ops.operation import operation
from keras_gdl.ops.pooling.pooling import along_nodes
from keras_gdl.ops.tensors import Size, size_of


def interpolate(x: tf.Tensor, points: Points, k: int) -> tf.Tensor:
    positions = points.positions
    x = tensors.check_rows("positions", positions, size_of(x, -2), "node", guarded=x)
    table = tf.ensure_shape(nearest_sources(*points, k), [None, k])
    return blend(x, table, weigh(positions, points.targets, table, x.dtype))


@operation("InterpolationWeights")
def weigh(
    positions: tf.Tensor, targets: tf.Tensor, table: tf.Tensor, dtype: tf.DType
) -> tf.Tensor:
    """`table` is that of `nearest_sources`."""
    offsets = _rows(positions, table) - tf.expand_dims(targets, 1)
    squares = tf.reduce_sum(offsets * offsets, axis=2)
    # Relative to the nearest source's, no weight overflows, and a coincident source
    # leaves none to the others. The factor cancels, so it needs no gradient.
    nearest, one = tf.stop_gradient(squares[:, :1]), tf.ones([], squares.dtype)
    is_apart = squares > 0
    weights = tf.where(is_apart, nearest / tf.where(is_apart, squares, one), one)
    weights = tf.where(table < size_of(positions), weights, tf.zeros_like(one))
    total = tf.reduce_sum(weights, axis=1, keepdims=True)
    return tf.cast(weights / tf.where(total > 0, total, one), dtype)


@operation("Blend")
def blend(x: tf.Tensor, table: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """For each row of `table`, the weighted sum of the rows of `x` that it lists."""

    def mix(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_along(weights, values) * _rows(values, table), axis=1)

    return along_nodes(x, mix)


@blend.gradients
def _gradients(op: tf.Operation, upstream: tf.Tensor) -> dict[str, Any]:
    x, table, weights = op.inputs
    return {
        **blend.portable_gradients(op, upstream),
        "x": lambda: _blend_back(upstream, table, weights, size_of(x, -2)),
    }


@operation("BlendGrad", is_exported=False)
def _blend_back(
    upstream: tf.Tensor, table: tf.Tensor, weights: tf.Tensor, num_sources: Size
) -> tf.Tensor:
    def spread(values: tf.Tensor) -> tf.Tensor:
        terms = _along(weights, values) * tf.expand_dims(values, 1)
        return segments.segment_sum(terms, table, num_sources + 1)[:-1]

    return along_nodes(upstream, spread)


def _along(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """With an axis for each of those that a row of `values` has."""
    for _ in range(values.shape.rank - 1):
        weights = tf.expand_dims(weights, -1)
    return weights


def _rows(values: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
    """Zeros where the table has no source."""
    padding = [[0, 1]] + [[0, 0]] * (values.shape.rank - 1)
    return segments.gather(tf.pad(values, padding), table)
