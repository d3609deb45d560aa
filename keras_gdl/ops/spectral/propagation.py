"""A sparse matrix, given edge by edge, times the nodes' features."""

from typing import Any

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.operation import operation
from keras_gdl.ops.tensors import size_of


@operation("Propagate")
def propagate(
    x: tf.Tensor, sources: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor
) -> tf.Tensor:
    """For each target, the sum of `weights * x[sources]`. `x` is `[N, ...]`."""
    messages = segments.along_rows(weights, x) * segments.gather(x, sources)
    return segments.segment_sum(messages, targets, size_of(x))


@propagate.gradients
def _gradients(op: tf.Operation, upstream: tf.Tensor) -> dict[str, Any]:
    x, sources, targets, weights = op.inputs

    def for_weights() -> tf.Tensor:
        products = segments.gather(x, sources) * segments.gather(upstream, targets)
        return tf.reduce_sum(products, list(range(1, x.shape.rank)))

    return {
        "x": lambda: propagate(upstream, targets, sources, weights),
        "weights": for_weights,
    }
