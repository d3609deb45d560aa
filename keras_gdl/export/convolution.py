"""The ONNX forms of SplineConv: gathers and matrix products, with hardly a scatter."""

import tensorflow as tf

from keras_gdl.export.chunks import in_chunks
from keras_gdl.export.edge_layout import BLOCK, EdgeLayout
from keras_gdl.export.onnx_node import onnx_form_of
from keras_gdl.export.segments import row_max, table_max
from keras_gdl.export.sharing import once
from keras_gdl.ops.spline import basis, dispatch, portable
from keras_gdl.ops.spline.problem import Problem
from keras_gdl.ops.tensors import size_of


@onnx_form_of(dispatch.convolve)
def convolve(problem: Problem) -> tf.Tensor:
    points, channels, filters = problem.kernel.shape
    if points * filters <= channels:
        # All products of the nodes then take less room than the nodes themselves.
        # The portable path transforms first here, so its sums have one key a row.
        return portable.convolve(problem)
    # The checks run before anything that depends on this zero.
    zero = problem.guard(tf.zeros([], tf.int64))
    layout = once([EdgeLayout, problem.edges], lambda: EdgeLayout(problem.edges + zero))
    pseudo = once(
        [layout, problem.pseudo],
        lambda: problem.pseudo + tf.cast(zero, problem.pseudo.dtype),
    )
    nodes = tf.pad(portable.join_signals(problem.nodes), [[1, 0], [0, 0]])
    form = _dense if _is_dense_cheaper(problem) else _in_blocks
    output = form(problem._replace(pseudo=pseudo), nodes, layout)
    if problem.aggregation == "mean":
        sizes = tf.cast(tf.maximum(layout.targets.sizes, 1), output.dtype)
        output /= tf.expand_dims(sizes, 1)
    # The last row is the padding's, all zeros. The targets after it get a copy.
    rows = tf.range(problem.num_targets + zero, dtype=tf.int64)
    output = tf.gather(output, tf.minimum(rows, layout.table.first_rows - 1))
    output = portable.split_signals(output, size_of(problem.nodes), filters)
    count = problem.num_targets if isinstance(problem.num_targets, int) else None
    output = tf.ensure_shape(output, [problem.nodes.shape[0], count, filters])
    return problem.finish(output)


def _is_dense_cheaper(problem: Problem) -> bool:
    """Compares the cost of one node, in multiplications within a large product.

    The other costs are as measured in onnxruntime. The graph is unknown at export, so
    the degree is that of a triangle mesh.
    """
    points, channels, filters = problem.kernel.shape
    degree, per_value, per_sorted_edge = 6, 50, 30_000
    dense = points * (channels * filters + degree * (2 * channels + per_value))
    per_edge = (
        problem.spline.support * channels * (filters + per_value) + per_sorted_edge
    )
    return problem.aggregation != "max" and dense < degree * per_edge


def _dense(problem: Problem, nodes: tf.Tensor, layout: EdgeLayout) -> tf.Tensor:
    """For each row of a target's edges: its `[K, width]` basis times its sources, and
    that times the kernel."""
    signals, (points, channels, filters) = size_of(problem.nodes), problem.kernel.shape
    matrix = tf.reshape(problem.kernel, [points * channels, filters])
    sources = layout.table_sources()
    factors = layout.table_factors(problem.pseudo, problem.spline)
    width = tf.cast(size_of(sources, 1), tf.int64)

    def multiply(rows: tf.Tensor) -> tf.Tensor:
        inputs, count = tf.gather(nodes, tf.gather(sources, rows)), size_of(rows)
        values = basis.tensor_product(
            [tf.reshape(tf.gather(x, rows, axis=1), [x.shape[0], -1]) for x in factors]
        )
        sums = (
            tf.transpose(tf.reshape(values, [points, count, width]), [1, 0, 2]) @ inputs
        )
        if problem.nodes.shape[0] != 1:
            sums = tf.reshape(sums, [count, points, signals, channels])
            sums = tf.transpose(sums, [0, 2, 1, 3])
        products = tf.reshape(sums, [count * signals, points * channels]) @ matrix
        return tf.reshape(products, [count, signals * filters])

    size = tf.maximum(width * points, tf.maximum(width, points) * signals * channels)
    sums = in_chunks(multiply, size_of(sources), size, nodes.dtype)
    return layout.table.combine(sums, "add")


def _in_blocks(problem: Problem, nodes: tf.Tensor, layout: EdgeLayout) -> tf.Tensor:
    """Each block's weighted sources take one product with its control points, which
    gives whole messages."""
    signals, (_, channels, filters) = size_of(problem.nodes), problem.kernel.shape
    support = problem.spline.support
    blocks = layout.blocks(problem.pseudo, problem.spline)

    def multiply(rows: tf.Tensor) -> tf.Tensor:
        inputs = tf.gather(nodes, tf.gather(blocks.sources, rows))
        count = size_of(rows)
        weights = tf.reshape(tf.gather(blocks.weights, rows), [-1, 1, support, 1])
        inputs = tf.reshape(inputs, [count * BLOCK, signals, 1, channels])
        terms = tf.reshape(
            weights * inputs, [count, BLOCK * signals, support * channels]
        )
        matrices = tf.gather(problem.kernel, tf.gather(blocks.points, rows))
        messages = terms @ tf.reshape(matrices, [-1, support * channels, filters])
        return tf.reshape(messages, [count, BLOCK * signals * filters])

    size = support * channels * tf.maximum(BLOCK * signals, filters)
    messages = in_chunks(multiply, size_of(blocks.sources), size, nodes.dtype)
    messages = tf.reshape(messages, [size_of(messages) * BLOCK, signals * filters])
    return _aggregate(messages, blocks.places, layout, problem.aggregation)


def _aggregate(
    messages: tf.Tensor, places: tf.Tensor, layout: EdgeLayout, aggregation: str
) -> tf.Tensor:
    """In chunks, which spare a second copy of the messages in the targets' order."""
    table = layout.table

    def read(elements: tf.Tensor) -> tf.Tensor:
        return tf.gather(messages, tf.gather(places, elements))

    def reduce(rows: tf.Tensor) -> tf.Tensor:
        elements = tf.gather(table.elements, rows)
        if aggregation == "max":
            return row_max(elements, layout.targets.padding, read)
        return tf.reduce_sum(read(elements), 1)

    size = size_of(table.elements, 1) * size_of(messages, 1)
    rows = in_chunks(reduce, size_of(table.elements), size, messages.dtype)
    return (
        table_max(table, rows) if aggregation == "max" else table.combine(rows, "add")
    )
