"""The graph between clusters."""

from typing import Any

import tensorflow as tf

from keras_gdl.ops import kernels, segments, tensors, tracing
from keras_gdl.ops.pooling.pooling import as_clusters, as_graph_sizes
from keras_gdl.ops.tensors import MAX_COUNT, require, size_of


def coarse_graph(
    clusters: Any,
    edges: Any,
    edge_weights: tf.Tensor | None,
    graph_ids: Any,
    graph_sizes: Any,
) -> dict[str, tf.Tensor]:
    clusters, edges = tensors.as_indices("clusters", clusters), tensors.as_edges(edges)
    tensors.check_weights_shape(edge_weights, edges)
    edges, edge_weights = coarse_edges(clusters, edges, edge_weights)
    coarse = {"edges": edges}
    if edge_weights is not None:
        coarse["edge_weights"] = edge_weights
    if graph_ids is not None:
        graph_ids = tensors.as_node_indices("graph_ids", graph_ids, size_of(clusters))
        coarse["graph_ids"] = coarse_graph_ids(clusters, graph_ids)
    if graph_sizes is not None:
        graph_sizes = tensors.as_indices("graph_sizes", graph_sizes)
        coarse["graph_sizes"] = coarse_graph_sizes(clusters, graph_sizes)
    return coarse


@tracing.replaceable
def coarse_edges(
    clusters: tf.Tensor, edges: tf.Tensor, weights: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor | None]:
    if ops := kernels.graph_ops():
        dtype = tf.float32 if weights is None else weights.dtype
        merged = ops.keras_gdl_coarse_edges(
            clusters, edges, kernels.optional(weights), dtype=dtype
        )
        return merged[0], None if weights is None else merged[1]
    return _portable_edges(clusters, edges, weights)


@tracing.replaceable
def coarse_graph_ids(clusters: tf.Tensor, graph_ids: tf.Tensor) -> tf.Tensor:
    if ops := kernels.graph_ops():
        return ops.keras_gdl_coarse_graph_ids(clusters, graph_ids)
    graph_ids = tensors.as_graph_ids(graph_ids, size_of(clusters))
    return _graphs_of_clusters(as_clusters(clusters), graph_ids)


@tracing.replaceable
def coarse_graph_sizes(clusters: tf.Tensor, graph_sizes: tf.Tensor) -> tf.Tensor:
    if ops := kernels.graph_ops():
        return ops.keras_gdl_coarse_graph_sizes(clusters, graph_sizes)
    sizes = as_graph_sizes(graph_sizes, size_of(clusters))
    graph_ids = segments.segments_of_sizes(sizes, size_of(clusters))
    ids = _graphs_of_clusters(as_clusters(clusters), graph_ids)
    return segments.segment_sizes(ids, size_of(sizes), tf.int64)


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


def _portable_edges(
    clusters: tf.Tensor, edges: tf.Tensor, weights: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor | None]:
    edges = tensors.check_edges(edges, size_of(clusters), size_of(clusters))
    if weights is not None:
        weights = tensors.check_edge_weights(weights, size_of(edges))
    sources, targets = tf.unstack(tf.gather(as_clusters(clusters), edges), axis=1)
    *ends, weights = merge_edges(sources, targets, weights)
    return tf.stack(ends, axis=1), weights


@tf.RegisterGradient("KerasGdlCoarseEdges")
def _gradients(op: tf.Operation, _: None, upstream: tf.Tensor) -> list[Any]:
    clusters, edges, *weights = op.inputs

    def portable(weights: tf.Tensor) -> tf.Tensor:
        return _portable_edges(clusters, edges, weights)[1]

    return [None, None, *(kernels.pull_back(portable, w, upstream) for w in weights)]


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
