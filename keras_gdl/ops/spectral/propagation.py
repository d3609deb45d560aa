"""A sparse matrix, given edge by edge, times the nodes' features."""

import tensorflow as tf

from keras_gdl.ops import kernels, segments, tracing
from keras_gdl.ops.tensors import size_of


@tracing.replaceable
def propagate(
    x: tf.Tensor, sources: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor
) -> tf.Tensor:
    """For each target, the sum of `weights * x[sources]`. `x` is `[N, ...]`."""
    if ops := kernels.graph_ops():
        return ops.keras_gdl_propagate(x, sources, targets, weights)
    messages = segments.along_rows(weights, x) * segments.gather(x, sources)
    return segments.segment_sum(messages, targets, size_of(x))


@tf.RegisterGradient("KerasGdlPropagate")
def _gradients(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    x, sources, targets, weights = op.inputs

    def for_weights() -> tf.Tensor:
        products = segments.gather(x, sources) * segments.gather(upstream, targets)
        return tf.reduce_sum(products, list(range(1, x.shape.rank)))

    return kernels.wanted(
        op, {0: lambda: propagate(upstream, targets, sources, weights), 3: for_weights}
    )
