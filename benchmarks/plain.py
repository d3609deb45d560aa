"""The baseline: SplineConv as a careful user would write it in plain TensorFlow.

Both forms take `[N, C]` or `[B, N, C]` nodes, and check nothing.
"""

import tensorflow as tf

from keras_gdl.ops.spline import basis
from keras_gdl.ops.spline.layout import Spline


def transform_first(
    nodes: tf.Tensor,
    edges: tf.Tensor,
    pseudo: tf.Tensor,
    kernel: tf.Tensor,
    spline: Spline,
    aggregation: str,
) -> tf.Tensor:
    """Multiplies every node by every control point, then gathers and sums."""
    weights, points = basis.evaluate(pseudo, spline)
    size, channels, filters = kernel.shape
    count = tf.shape(nodes, tf.int64)[-2]
    matrix = tf.reshape(tf.transpose(kernel, [1, 0, 2]), [channels, size * filters])
    products = tf.reshape(nodes @ matrix, [-1, count * size, filters])
    if nodes.shape.rank == 3:
        products = tf.transpose(products, [1, 0, 2])
    rows = tf.reshape(products, [count * size, -1])
    terms = tf.gather(rows, edges[:, :1] * size + points)
    messages = tf.squeeze(weights[:, None] @ terms, 1)
    if aggregation == "max":
        output = tf.math.unsorted_segment_max(messages, edges[:, 1], count)
    else:
        output = tf.math.unsorted_segment_sum(messages, edges[:, 1], count)
        output *= _scales(edges, count, aggregation)
    if nodes.shape.rank == 2:
        return tf.reshape(output, [-1, filters])
    return tf.transpose(tf.reshape(output, [count, -1, filters]), [1, 0, 2])


def aggregate_first(
    nodes: tf.Tensor,
    edges: tf.Tensor,
    pseudo: tf.Tensor,
    kernel: tf.Tensor,
    spline: Spline,
    aggregation: str,
) -> tf.Tensor:
    """Sums the weighted sources for each target and control point, then multiplies."""
    weights, points = basis.evaluate(pseudo, spline)
    size, channels, filters = kernel.shape
    count = tf.shape(nodes, tf.int64)[-2]
    rows = nodes
    if nodes.shape.rank == 3:
        rows = tf.reshape(tf.transpose(nodes, [1, 0, 2]), [count, -1])
    terms = weights[:, :, None] * tf.gather(rows, edges[:, 0])[:, None]
    sums = tf.math.unsorted_segment_sum(
        terms, edges[:, 1:] * size + points, count * size
    )
    if nodes.shape.rank == 3:
        sums = tf.transpose(tf.reshape(sums, [count * size, -1, channels]), [1, 0, 2])
    output = tf.reshape(sums, [-1, size * channels]) @ tf.reshape(kernel, [-1, filters])
    if nodes.shape.rank == 3:
        output = tf.reshape(output, [-1, count, filters])
    return output * _scales(edges, count, aggregation)


def _scales(edges: tf.Tensor, count: tf.Tensor, aggregation: str) -> tf.Tensor | float:
    if aggregation == "sum":
        return 1.0
    ones = tf.ones_like(edges[:, 1], tf.float32)
    degrees = tf.math.unsorted_segment_sum(ones, edges[:, 1], count)
    return 1 / tf.maximum(degrees, 1)[:, None]
