"""Pooling over clusters and graphs.

Features are `[N, C]` or `[B, N, C]`.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_gdl.ops import placement, precision, segments, tensors, tracing
from keras_gdl.ops.operation import operation
from keras_gdl.ops.tensors import MAX_COUNT, Size, require, size_of


def as_clusters(clusters: Any) -> tf.Tensor:
    clusters = tensors.as_indices("clusters", clusters)
    # Numbered without gaps, there are no more clusters than nodes.
    return tensors.check_range("clusters", clusters, size_of(clusters))


@tensors.in_one_wait
def as_graph_sizes(graph_sizes: Any, num_nodes: Size) -> tf.Tensor:
    sizes = tensors.as_indices("graph_sizes", graph_sizes)
    # One copy of these few numbers then serves every layer's check.
    with placement.on_host():
        sizes = tensors.check_range("graph_sizes", placement.origin(sizes), MAX_COUNT)
        total = tf.reduce_sum(sizes)
        is_whole = tf.equal(total, num_nodes)
    return require(
        is_whole,
        sizes,
        "`graph_sizes` must add up to the number of nodes. Received: {} for {} nodes. "
        "After pooling, pass the `graph_sizes` of `CoarseGraph`.",
        lambda: (total, num_nodes),
    )


def along_nodes(x: tf.Tensor, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Applies a function that expects the nodes on the first axis."""
    if x.shape.rank == 2:
        return function(x)
    return tf.transpose(function(tf.transpose(x, [1, 0, 2])), [1, 0, 2])


def pool(x: tf.Tensor, groups: tf.Tensor, count: Size, aggregation: str) -> tf.Tensor:
    """Aggregates each group's nodes."""
    return along_nodes(x, lambda x: segments.aggregate(x, groups, count, aggregation))


def widened(
    function: Callable[..., tf.Tensor], x: tf.Tensor, *arguments: Any
) -> tf.Tensor:
    """Calls `function` on `x` in at least float32. The result has the type of `x`."""
    wide = tf.cast(x, tensors.at_least_float32(x.dtype))
    return tf.cast(function(wide, *arguments), x.dtype)


def exactly(
    function: Callable[..., tf.Tensor], x: tf.Tensor, *arguments: Any
) -> tf.Tensor:
    """As `widened`, for values that may be positions which Keras has rounded."""
    result = widened(function, precision.unrounded(x), *arguments)
    return precision.rounded(result, x.dtype)


@operation("ClusterPooling", hints=["count"])
def pool_clusters(
    x: tf.Tensor, clusters: tf.Tensor, aggregation: str, count: int | None
) -> tf.Tensor:
    """`count` is the number of clusters, where they are a checked constant."""
    # The check guards `x`, so that in an ONNX file layers share the clusters' sorting.
    x = tensors.check_rows("clusters", clusters, size_of(x, -2), "node", guarded=x)
    if count is not None:
        return pool(x, clusters, count, aggregation)
    clusters = as_clusters(clusters)
    return pool(x, clusters, segments.count_segments(clusters), aggregation)


@operation("GraphPooling")
def pool_graphs(x: tf.Tensor, graph_sizes: tf.Tensor, aggregation: str) -> tf.Tensor:
    sizes = as_graph_sizes(graph_sizes, size_of(x, -2))
    graph_ids = segments.segments_of_sizes(sizes, size_of(x, -2))
    return pool(x, graph_ids, size_of(sizes), aggregation)


@tracing.replaceable
def unpool(x: tf.Tensor, clusters: tf.Tensor) -> tf.Tensor:
    clusters = tensors.check_range("clusters", clusters, size_of(x, -2))
    # The gradient is a sum, so it too needs the wider type.
    return widened(along_nodes, x, lambda x: segments.gather(x, clusters))


@tracing.replaceable
def to_dense(
    x: tf.Tensor, graph_sizes: Any, slots: Any, size: int
) -> tuple[tf.Tensor, tf.Tensor]:
    num_nodes = size_of(x)
    sizes = as_graph_sizes(graph_sizes, num_nodes)
    graph_ids = segments.segments_of_sizes(sizes, num_nodes)
    if slots is None:
        sizes = require(
            ~tf.reduce_any(sizes > size),
            sizes,
            f"A graph has more nodes than `size`. Received: {{}} for size={size}.",
            lambda: [tf.reduce_max(sizes)],
        )
        # Each slot then holds one node, and a sum is the cheaper way to place it.
        slots, aggregation = segments.ranks_within(graph_ids, sizes), "sum"
    else:
        slots = tensors.as_indices("slots", slots)
        slots = tensors.check_rows("slots", slots, num_nodes, "node")
        slots, aggregation = tensors.check_range("slots", slots, size), "max"
    # Under XLA nothing has raised. A negative place turns the result into NaN.
    fits = (slots >= 0) & (slots < size)
    places = tf.where(fits, graph_ids * size + slots, tf.constant(-1, tf.int64))
    graphs = size_of(sizes)
    with placement.on_host():
        count = graphs * size
    dense = tf.reshape(
        widened(pool, x, places, count, aggregation), [-1, size, x.shape[1]]
    )
    mask = segments.segment_sizes(places, count, tf.int64) > 0
    return dense, tf.reshape(mask, [-1, size])


@pool_clusters.gradients
def _for_clusters(op: tf.Operation, upstream: tf.Tensor, _: None) -> dict[str, Any]:
    return {"x": lambda: _spread(op, upstream, lambda: op.inputs[1])}


@pool_graphs.gradients
def _for_graphs(op: tf.Operation, upstream: tf.Tensor, _: None) -> dict[str, Any]:
    x, sizes = op.inputs
    groups = functools.partial(segments.segments_of_sizes, sizes, size_of(x, -2))
    return {"x": lambda: _spread(op, upstream, groups)}


def _spread(
    op: tf.Operation, upstream: tf.Tensor, find_groups: Callable[[], tf.Tensor]
) -> tf.Tensor:
    """Hands each group's gradient to the nodes that made its value."""
    x, aggregation = op.inputs[0], tf.compat.as_str(op.get_attr("aggregation"))
    if aggregation == "max":
        return _max_pooling_gradient(x, op.outputs[1], upstream)
    groups = find_groups()

    def spread(rows: tf.Tensor) -> tf.Tensor:
        shares = (
            segments.divide_by_sizes(rows, groups) if aggregation == "mean" else rows
        )
        return segments.gather(shares, groups)

    return along_nodes(tf.convert_to_tensor(upstream), spread)


@operation("MaxPoolingGrad", is_exported=False)
def _max_pooling_gradient(
    x: tf.Tensor, winners: tf.Tensor, upstream: tf.Tensor
) -> tf.Tensor:
    """Puts `upstream` at the places `winners` of an array like `x`."""
    flat = tf.math.unsorted_segment_sum(upstream, winners, tf.size(x, tf.int64))
    return tf.reshape(flat, tf.shape(x))
