"""The graph between clusters."""

from typing import Any

import tensorflow as tf

from keras_gdl.ops import segments, tensors
from keras_gdl.ops.operation import Kernel, operation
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
    weights = edge_weights
    # TensorFlow's eager path can't choose the op's float type without a float input.
    if weights is None and tf.executing_eagerly():
        weights = tf.ones([size_of(edges)])
    edges, merged_weights = coarse_edges(clusters, edges, weights)
    coarse = {"edges": edges}
    if edge_weights is not None:
        coarse["edge_weights"] = merged_weights
    if graph_ids is not None:
        graph_ids = tensors.as_node_indices("graph_ids", graph_ids, size_of(clusters))
        coarse["graph_ids"] = coarse_graph_ids(clusters, graph_ids)
    if graph_sizes is not None:
        graph_sizes = tensors.as_indices("graph_sizes", graph_sizes)
        coarse["graph_sizes"] = coarse_graph_sizes(clusters, graph_sizes)
    return coarse


@operation("CoarseEdges", Kernel.IN_TENSORFLOW, only_for={"edge_weights": 1})
def coarse_edges(
    clusters: tf.Tensor, edges: tf.Tensor, edge_weights: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Without `edge_weights`, the second result is empty."""
    edges = tensors.check_edges(edges, size_of(clusters), size_of(clusters))
    if edge_weights is not None:
        edge_weights = tensors.check_edge_weights(edge_weights, size_of(edges))
    sources, targets = tf.unstack(tf.gather(as_clusters(clusters), edges), axis=1)
    *ends, weights = merge_edges(sources, targets, edge_weights)
    return tf.stack(ends, axis=1), tf.zeros([0]) if weights is None else weights


@operation("CoarseGraphIds", Kernel.IN_TENSORFLOW)
def coarse_graph_ids(clusters: tf.Tensor, graph_ids: tf.Tensor) -> tf.Tensor:
    graph_ids = tensors.as_graph_ids(graph_ids, size_of(clusters))
    return _graphs_of_clusters(as_clusters(clusters), graph_ids)


@operation("CoarseGraphSizes", Kernel.IN_TENSORFLOW)
def coarse_graph_sizes(clusters: tf.Tensor, graph_sizes: tf.Tensor) -> tf.Tensor:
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
