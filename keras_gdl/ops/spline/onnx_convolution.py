"""The body of `SplineConv`: gathers and matrix products, with hardly a scatter."""

import tensorflow as tf

from keras_gdl.ops.chunks import in_chunks
from keras_gdl.ops.onnx.rows import Table
from keras_gdl.ops.onnx.segments import row_max, table_max
from keras_gdl.ops.spline import basis, portable
from keras_gdl.ops.spline.onnx_plan import BLOCK, PlanTables
from keras_gdl.ops.spline.problem import Problem
from keras_gdl.ops.tensors import check_edges, size_of


def choose_form(problem: Problem) -> str:
    """Compares the cost of one node, in multiplications within a large product.

    The other costs are as measured in onnxruntime. The graph is unknown at export, so
    the degree is that of a triangle mesh.
    """
    degree, per_value, per_sorted_edge = 6, 50, 30_000
    if problem.is_depthwise:
        points, channels = problem.kernel.shape
        is_small = points * (channels + per_value) < per_sorted_edge
        return "dense" if is_small and problem.aggregation != "max" else "blocks"
    points, channels, filters = problem.kernel.shape
    if points * filters <= channels:
        # All products of the nodes then take less room than the nodes themselves.
        return "transform first"
    dense = points * (channels * filters + degree * (2 * channels + per_value))
    per_edge = (
        problem.spline.support * channels * (filters + per_value) + per_sorted_edge
    )
    is_dense_cheaper = problem.aggregation != "max" and dense < degree * per_edge
    return "dense" if is_dense_cheaper else "blocks"


def convolve(problem: Problem, plan: PlanTables) -> tf.Tensor:
    form = choose_form(problem)
    if form == "transform first":
        # The portable path does so here, so its sums have one key a row.
        return portable.convolve(problem)
    nodes = portable.join_signals(problem.nodes)
    # Every gather reads this row, and so waits for the check.
    zeros = tf.zeros([1, size_of(nodes, 1)], nodes.dtype)
    counts = size_of(nodes), problem.num_targets
    nodes = tf.concat([check_edges(plan.extremes, *counts, guarded=zeros), nodes], 0)
    elements = plan.table_sources if form == "dense" else plan.table_places
    table = Table(elements, plan.targets, plan.further_groups)
    if form == "dense":
        output = table.combine(_dense(problem, nodes, plan), "add")
    else:
        output = _aggregate(_messages(problem, nodes, plan), table, problem.aggregation)
    if problem.aggregation == "mean":
        output /= tf.expand_dims(tf.cast(plan.degrees, output.dtype), 1)
    output = table.spread(output, problem.num_targets)
    filters = problem.kernel.shape[-1]
    output = portable.split_signals(output, size_of(problem.nodes), filters)
    return problem.finish(output)


def _dense(problem: Problem, nodes: tf.Tensor, plan: PlanTables) -> tf.Tensor:
    """For each row of a target's edges: its `[K, width]` basis times its sources, and
    that times the kernel. A depthwise kernel comes before the sources."""
    signals, (points, channels) = size_of(problem.nodes), problem.kernel.shape[:2]
    filters = problem.kernel.shape[-1]
    matrix = tf.reshape(problem.kernel, [-1, filters])
    sources, sizes = plan.table_sources, problem.spline.kernel_size
    width = tf.cast(size_of(sources, 1), tf.int64)

    def multiply(rows: tf.Tensor) -> tf.Tensor:
        inputs, count = tf.gather(nodes, tf.gather(sources, rows)), size_of(rows)
        factors = tf.gather(plan.table_factors, rows, axis=1)
        factors = tf.split(tf.reshape(factors, [sum(sizes), -1]), sizes)
        values = basis.tensor_product(factors)
        if problem.is_depthwise:
            values = tf.matmul(values, matrix, transpose_a=True)
            values = tf.reshape(values, [count, width, 1, channels])
            inputs = tf.reshape(inputs, [count, width, signals, channels])
            sums = tf.reduce_sum(values * inputs, 1)
            return tf.reshape(sums, [count, signals * channels])
        values = tf.reshape(values, [points, count, width])
        sums = tf.transpose(values, [1, 0, 2]) @ inputs
        if problem.nodes.shape[0] != 1:
            sums = tf.reshape(sums, [count, points, signals, channels])
            sums = tf.transpose(sums, [0, 2, 1, 3])
        products = tf.reshape(sums, [count * signals, points * channels]) @ matrix
        return tf.reshape(products, [count, signals * filters])

    rows = width if problem.is_depthwise else tf.maximum(width, points)
    size = tf.maximum(width * points, rows * signals * channels)
    return in_chunks(multiply, size_of(sources), size, nodes.dtype)


def _messages(problem: Problem, nodes: tf.Tensor, plan: PlanTables) -> tf.Tensor:
    """Each block's weighted sources take one product with its control points."""
    signals, support = size_of(problem.nodes), problem.spline.support
    channels, filters = problem.kernel.shape[1], problem.kernel.shape[-1]

    def multiply(rows: tf.Tensor) -> tf.Tensor:
        inputs = tf.gather(nodes, tf.gather(plan.block_sources, rows))
        count = size_of(rows)
        weights = tf.gather(plan.block_weights, rows)
        matrices = tf.gather(problem.kernel, tf.gather(plan.block_points, rows))
        inputs = tf.reshape(inputs, [count * BLOCK, signals, 1, channels])
        if problem.is_depthwise:
            factors = tf.reshape(weights @ matrices, [-1, 1, 1, channels])
            return tf.reshape(factors * inputs, [count, BLOCK * signals * channels])
        weights = tf.reshape(weights, [-1, 1, support, 1])
        terms = tf.reshape(
            weights * inputs, [count, BLOCK * signals, support * channels]
        )
        messages = terms @ tf.reshape(matrices, [-1, support * channels, filters])
        return tf.reshape(messages, [count, BLOCK * signals * filters])

    size = support * channels * tf.maximum(BLOCK * signals, filters)
    if problem.is_depthwise:
        size = channels * tf.maximum(BLOCK * signals, support) + BLOCK * support
    messages = in_chunks(multiply, size_of(plan.block_sources), size, nodes.dtype)
    return tf.reshape(messages, [size_of(messages) * BLOCK, signals * filters])


def _aggregate(messages: tf.Tensor, table: Table, aggregation: str) -> tf.Tensor:
    """In chunks, which spare a second copy of the messages in the targets' order."""

    def reduce(rows: tf.Tensor) -> tf.Tensor:
        values = tf.gather(messages, tf.gather(table.elements, rows))
        return row_max(values) if aggregation == "max" else tf.reduce_sum(values, 1)

    size = size_of(table.elements, 1) * size_of(messages, 1)
    rows = in_chunks(reduce, size_of(table.elements), size, messages.dtype)
    return (
        table_max(table, rows) if aggregation == "max" else table.combine(rows, "add")
    )
