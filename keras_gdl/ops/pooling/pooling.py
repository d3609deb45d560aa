"""Pooling over clusters and graphs, and the graph between clusters.

Features are `[N, C]` or `[B, N, C]`.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_gdl.ops import segments, tensors
from keras_gdl.ops.tensors import MAX_COUNT, Size, require, size_of


def as_clusters(clusters: Any, num_nodes: Size | None = None) -> tf.Tensor:
    clusters = tensors.as_indices("clusters", clusters)
    if num_nodes is not None:
        clusters = tensors.check_rows("clusters", clusters, num_nodes, "node")
    # Numbered without gaps, there are no more clusters than nodes.
    return tensors.check_range("clusters", clusters, size_of(clusters))


def as_graph_sizes(graph_sizes: Any, num_nodes: Size) -> tf.Tensor:
    sizes = tensors.as_indices("graph_sizes", graph_sizes)
    sizes = tensors.check_range("graph_sizes", sizes, MAX_COUNT)
    total = tf.reduce_sum(sizes)
    return require(
        tf.equal(total, num_nodes),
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
    """Aggregates each group's nodes. The result has the type of `x`."""
    wide = tf.cast(x, tensors.at_least_float32(x.dtype))
    pooled = along_nodes(
        wide, lambda x: segments.aggregate(x, groups, count, aggregation)
    )
    return tf.cast(pooled, x.dtype)


def pool_graphs(x: tf.Tensor, graph_sizes: Any, aggregation: str) -> tf.Tensor:
    sizes = as_graph_sizes(graph_sizes, size_of(x, -2))
    graph_ids = segments.segments_of_sizes(sizes, size_of(x, -2))
    return pool(x, graph_ids, size_of(sizes), aggregation)


def unpool(x: tf.Tensor, clusters: tf.Tensor) -> tf.Tensor:
    clusters = tensors.check_range("clusters", clusters, size_of(x, -2))
    # The gradient is a sum, so it too needs the wider type.
    wide = tf.cast(x, tensors.at_least_float32(x.dtype))
    return tf.cast(along_nodes(wide, lambda x: segments.gather(x, clusters)), x.dtype)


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
    count = size_of(sizes) * size
    dense = tf.reshape(pool(x, places, count, aggregation), [-1, size, x.shape[1]])
    mask = segments.segment_sizes(places, count, tf.int64) > 0
    return dense, tf.reshape(mask, [-1, size])


def merge_edges(
    sources: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
    """Drops loops and adds up duplicates. The result is ordered by target."""
    kept = segments.indices_where(tf.not_equal(sources, targets))
    keys, numbers = segments.distinct(tf.gather(targets * MAX_COUNT + sources, kept))
    if weights is not None:
        weights = segments.gather(weights, kept)
        weights = segments.segment_sum(weights, numbers, size_of(keys))
    return keys % MAX_COUNT, keys // MAX_COUNT, weights


def coarse_graph(
    clusters: Any,
    edges: Any,
    edge_weights: tf.Tensor | None,
    graph_ids: Any,
    graph_sizes: Any,
) -> dict[str, tf.Tensor]:
    clusters = as_clusters(clusters)
    num_nodes = size_of(clusters)
    edges = tensors.check_edges(tensors.as_edges(edges), num_nodes, num_nodes)
    if edge_weights is not None:
        edge_weights = tensors.check_edge_weights(edge_weights, size_of(edges))
    sources, targets = tf.unstack(tf.gather(clusters, edges), axis=1)
    *ends, edge_weights = merge_edges(sources, targets, edge_weights)
    coarse = {"edges": tf.stack(ends, axis=1)}
    if edge_weights is not None:
        coarse["edge_weights"] = edge_weights
    if graph_ids is not None:
        graph_ids = tensors.as_graph_ids(graph_ids, num_nodes)
        coarse["graph_ids"] = _graphs_of_clusters(clusters, graph_ids)
    if graph_sizes is not None:
        sizes = as_graph_sizes(graph_sizes, num_nodes)
        ids = _graphs_of_clusters(
            clusters, segments.segments_of_sizes(sizes, num_nodes)
        )
        coarse["graph_sizes"] = segments.segment_sizes(ids, size_of(sizes), tf.int64)
    return coarse


def _graphs_of_clusters(clusters: tf.Tensor, graph_ids: tf.Tensor) -> tf.Tensor:
    coarse = segments.segment_max(
        graph_ids, clusters, segments.count_segments(clusters)
    )
    is_mixed = tf.reduce_any(tf.not_equal(tf.gather(coarse, clusters), graph_ids))
    return require(
        ~is_mixed & tensors.is_sorted(coarse),
        coarse,
        "`clusters` must be numbered graph by graph. Give the clustering layer the "
        "batch's `graph_ids`.",
        lambda: (),
    )
