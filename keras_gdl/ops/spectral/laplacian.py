"""The Laplacian of a graph given as tensors."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import tensorflow as tf

from keras_gdl.graph.laplacian import laplacian_terms
from keras_gdl.ops import tensors
from keras_gdl.ops.backend import TENSORFLOW
from keras_gdl.ops.tensors import Size


class WeightedGraph(NamedTuple):
    sources: tf.Tensor
    targets: tf.Tensor
    weights: tf.Tensor
    num_nodes: Size

    @classmethod
    def checked(cls, count: Size, edges: Any, weights: Any, dtype: tf.DType) -> Self:
        edges = tensors.as_edges(edges)
        sources, targets = edges[:, 0], edges[:, 1]
        if weights is None:
            weights = tf.ones_like(sources, dtype)
        else:
            weights = tensors.as_floats(weights, dtype)
            with raising_value_errors():
                weights = tensors.check_edge_weights(weights, tensors.size_of(edges))
        # Whatever indexes by the targets also reads the weights. So the targets can
        # stay as given, and in an ONNX file layers share their sorting.
        sources, weights = (
            tensors.check_edges(edges, count, count, x) for x in (sources, weights)
        )
        return cls(sources, targets, weights, count)

    def laplacian(self, normalization: str | None) -> tuple[tf.Tensor, tf.Tensor]:
        return laplacian_terms(TENSORFLOW, *self, normalization)

    def both_ways(self) -> Self:
        """With half of each edge's weight moved to its reverse."""
        return self._replace(
            sources=tf.concat([self.sources, self.targets], 0),
            targets=tf.concat([self.targets, self.sources], 0),
            weights=tf.concat([self.weights, self.weights], 0) / 2,
        )


@contextlib.contextmanager
def raising_value_errors() -> Iterator[None]:
    """In an eager call, bad weights get the same type of error as on the host."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None
