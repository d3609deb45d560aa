"""SplineConv in stock TensorFlow ops, differentiable to any order."""

import tensorflow as tf

from keras_gdl.ops import placement, segments
from keras_gdl.ops.spline import basis
from keras_gdl.ops.spline.problem import Problem
from keras_gdl.ops.tensors import Size, size_of


def convolve(problem: Problem) -> tf.Tensor:
    return problem.finish(aggregate(problem))


def aggregate(problem: Problem) -> tf.Tensor:
    """Returns `[B, M, Cout]`. Gathers and sums run on the narrower side."""
    nodes, edges, pseudo, kernel, count, spline, aggregation = problem[:7]
    edges = problem.guard(edges)
    weights, points = basis.evaluate(pseudo, spline)
    if placement.has_gpu():  # Only the host splits int64.
        sources, targets = edges[:, :1], edges[:, 1:]
    else:
        sources, targets = tf.split(edges, 2, axis=1)
    owners = tf.reshape(targets, [-1])
    signals, num_nodes, size = size_of(nodes), size_of(nodes, 1), spline.control_points
    channels, filters = kernel.shape[1], kernel.shape[-1]

    if problem.is_depthwise:
        factors = tf.expand_dims(weights, 1) @ segments.gather(kernel, points)
        inputs = segments.gather(join_signals(nodes), tf.reshape(sources, [-1]))
        messages = scale_channels(inputs, factors, signals)
        output = segments.aggregate(messages, owners, count, aggregation)
        return split_signals(output, signals, channels)

    if aggregation == "max" or channels >= filters:
        matrix = tf.reshape(tf.transpose(kernel, [1, 0, 2]), [channels, size * filters])
        products = placement.reshape(
            nodes @ matrix, lambda: [signals, num_nodes * size, filters]
        )
        terms = segments.gather(join_signals(products), sources * size + points)
        messages = tf.squeeze(tf.expand_dims(weights, 1) @ terms, 1)
        output = segments.aggregate(messages, owners, count, aggregation)
        return split_signals(output, signals, filters)

    terms = tf.expand_dims(weights, 2) * segments.gather(join_signals(nodes), sources)
    slots = targets * size + points
    with placement.on_host():
        num_slots = count * size
    sums = segments.segment_sum(terms, slots, num_slots)
    sums = split_signals(sums, signals, channels)
    sums = placement.reshape(sums, lambda: [signals, count, size * channels])
    output = sums @ tf.reshape(kernel, [size * channels, filters])
    if aggregation == "mean":
        degrees = segments.segment_sizes(owners, count, output.dtype)
        output /= tf.expand_dims(tf.maximum(degrees, 1), 1)
    return output


def scale_channels(x: tf.Tensor, factors: tf.Tensor, signals: Size) -> tf.Tensor:
    """`[N, B * C]` times `[N, 1, C]`."""
    rows, channels = size_of(x), factors.shape[-1]
    products = placement.reshape(x, lambda: [rows, signals, channels]) * factors
    return placement.reshape(products, lambda: [rows, signals * channels])


def join_signals(x: tf.Tensor) -> tf.Tensor:
    """From `[B, N, C]` to `[N, B * C]`."""
    signals, rows, channels = (size_of(x, axis) for axis in range(3))
    if x.shape[0] != 1:
        x = tf.transpose(x, [1, 0, 2])
    return placement.reshape(x, lambda: [rows, signals * channels])


def split_signals(x: tf.Tensor, signals: Size, channels: int) -> tf.Tensor:
    """From `[N, B * C]` to `[B, N, C]`."""
    rows = size_of(x)
    if isinstance(signals, int) and signals == 1:
        return placement.reshape(x, lambda: [1, rows, channels])
    return tf.transpose(
        placement.reshape(x, lambda: [rows, signals, channels]), [1, 0, 2]
    )
