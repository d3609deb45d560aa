"""Chebyshev polynomials of the symmetric Laplacian, applied edge by edge."""

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.spectral.laplacian import WeightedGraph
from keras_gdl.ops.spectral.propagation import propagate
from keras_gdl.ops.spectral.signals import mix_channels


def convolve(
    nodes: tf.Tensor, graph: WeightedGraph, kernel: tf.Tensor, lambda_max: float
) -> tf.Tensor:
    """From `[N, B, Cin]` to `[N, B, Cout]`. The edges carry the narrower of the two."""
    identity, weights = graph.laplacian("symmetric")
    diagonal = segments.along_rows(2 / lambda_max * identity - 1, nodes)
    weights = 2 / lambda_max * weights

    def shift(x: tf.Tensor) -> tf.Tensor:
        return diagonal * x - propagate(x, graph.sources, graph.targets, weights)

    order, channels, filters = kernel.shape
    if channels <= filters:
        terms = [nodes]
        for k in range(1, order):
            terms.append(shift(nodes) if k == 1 else 2 * shift(terms[-1]) - terms[-2])
        return mix_channels(tf.concat(terms, 2), tf.reshape(kernel, [-1, filters]))

    # Clenshaw's recurrence sums the same series from its last term to its first.
    total, previous = mix_channels(nodes, kernel[order - 1]), 0
    for k in reversed(range(order - 1)):
        term = mix_channels(nodes, kernel[k]) - previous
        total, previous = term + (2 if k else 1) * shift(total), total
    return total
