"""Standardises features over each graph's nodes."""

import tensorflow as tf

from keras_gdl.ops import segments, tracing
from keras_gdl.ops.pooling import pooling
from keras_gdl.ops.tensors import size_of


def standardize(x: tf.Tensor, graph_sizes: tf.Tensor, epsilon: float) -> tf.Tensor:
    def means(values: tf.Tensor) -> tf.Tensor:
        return pooling.pool_graphs(values, graph_sizes, "mean")

    ids = graph_of_each_node(x, graph_sizes)
    # The second pass removes the rounding error of a mean that is far from zero.
    for _ in range(2):
        x = x - pooling.unpool(means(x), ids)
    return x * pooling.unpool(tf.math.rsqrt(means(x * x) + epsilon), ids)


@tracing.replaceable
def graph_of_each_node(x: tf.Tensor, graph_sizes: tf.Tensor) -> tf.Tensor:
    count = size_of(x, -2)
    return segments.segments_of_sizes(pooling.as_graph_sizes(graph_sizes, count), count)
