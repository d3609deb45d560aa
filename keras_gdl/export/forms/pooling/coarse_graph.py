"""The body of `CoarseEdges`."""

import inspect

import tensorflow as tf

from keras_gdl.ops.pooling import coarse_graph


def coarse_edges(
    clusters: tf.Tensor, edges: tf.Tensor, weights: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """An ONNX function has all of its results, with or without weights."""
    edges, weights = inspect.unwrap(coarse_graph.coarse_edges)(clusters, edges, weights)
    return edges, tf.zeros([0]) if weights is None else weights
