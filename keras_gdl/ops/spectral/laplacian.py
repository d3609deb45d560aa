"""The Laplacian of a graph given as tensors."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from keras_gdl.graph import cutoff
from keras_gdl.graph.laplacian import ASYMMETRIC_WEIGHT, ASYMMETRY, laplacian_terms
from keras_gdl.graph.spectrum import SIGN_TIE
from keras_gdl.ops import segments, tensors, tracing
from keras_gdl.ops.backend import TENSORFLOW
from keras_gdl.ops.tensors import Size

MAX_DENSE_NODES = 4096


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
            with _raising_value_errors():
                weights = tensors.check_edge_weights(weights, tensors.size_of(edges))
            weights = _spoil_under_xla(weights, weights < 0)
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


def decompose(
    graph: WeightedGraph,
    modes: int | None,
    normalization: str | None,
    which: str,
    *,
    layer_name: str,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The values and vectors of `keras_gdl.spectrum`, from one dense matrix."""
    if tracing.for_onnx():
        raise ValueError(
            f"The layer `{layer_name}` (LaplacianSpectrum) can't be exported: ONNX has "
            "no eigensolver. For one fixed graph use `FixedSpectrum`. Otherwise pass "
            'the basis as inputs: `{"values": ..., "vectors": ...}`, computed '
            "beforehand."
        )
    count = _checked_size(graph.num_nodes, modes)
    # The gradient of `eigh` is wrong at repeated eigenvalues, which most graphs have.
    matrix = tf.stop_gradient(_dense(graph._replace(num_nodes=count), normalization))
    values, vectors = tf.linalg.eigh(matrix)
    bound = 2 * tf.reduce_max(tf.pad(tf.linalg.diag_part(matrix), [[0, 1]]))
    values *= tf.cast(values > cutoff.RESOLUTION * bound, values.dtype)
    if modes is not None:
        _warn_of_cutoff(
            values if which == "lowest" else bound - values[::-1], bound, modes
        )
        kept = slice(modes) if which == "lowest" else slice(-modes, None)
        values, vectors = values[kept], vectors[:, kept]
    # XLA's `eigh` turns NaN into numbers.
    is_bad = tf.reduce_any(tf.math.is_nan(matrix))
    vectors *= _signs(vectors)
    return _spoil_under_xla(values, is_bad), _spoil_under_xla(vectors, is_bad)


def _checked_size(count: Size, modes: int | None) -> Size:
    too_few = f"`modes` must be at most the number of nodes, {{}}. Received: {modes}."
    too_many = (
        f"`LaplacianSpectrum` decomposes a dense matrix, of at most {MAX_DENSE_NODES} "
        "nodes. Received: {}. Use `FixedSpectrum` or `ChebyshevConv`."
    )
    checked = count
    for holds, message in [
        (count >= (modes or 0), too_few),
        (count <= MAX_DENSE_NODES, too_many),
    ]:
        if not isinstance(count, int):
            checked = tensors.require(holds, checked, message, lambda: [count])
        elif not holds:
            raise ValueError(message.format(count))
    return checked


def _dense(graph: WeightedGraph, normalization: str | None) -> tf.Tensor:
    graph = graph._replace(weights=_symmetric_weights(graph)).both_ways()
    diagonal, weights = graph.laplacian(normalization)
    return tf.linalg.diag(diagonal) - _matrix(graph._replace(weights=weights))


def _matrix(graph: WeightedGraph) -> tf.Tensor:
    sources, targets, weights, count = graph
    entries = segments.segment_sum(weights, sources * count + targets, count * count)
    return tf.reshape(entries, [count, count])


def _symmetric_weights(graph: WeightedGraph) -> tf.Tensor:
    """Returns the weights, which must be the same in both directions."""
    matrix = _matrix(graph)
    reverse = tf.transpose(matrix)
    is_bad = (1 - ASYMMETRY) * matrix > reverse

    def describe() -> Sequence[tf.Tensor]:
        source, target = tf.unstack(tf.where(is_bad)[0], 2)
        return source, target, matrix[source, target], reverse[source, target]

    with _raising_value_errors():
        is_symmetric = ~tf.reduce_any(is_bad)
        weights = tensors.require(
            is_symmetric, graph.weights, ASYMMETRIC_WEIGHT, describe
        )
    return _spoil_under_xla(weights, ~is_symmetric)


def _signs(vectors: tf.Tensor) -> tf.Tensor:
    sizes = tf.abs(vectors)
    is_largest = sizes >= (1 - SIGN_TIE) * tf.reduce_max(sizes, axis=0)
    is_first = is_largest & (tf.cumsum(tf.cast(is_largest, tf.int32)) == 1)
    return tf.sign(tf.reduce_sum(vectors * tf.cast(is_first, vectors.dtype), axis=0))


def _warn_of_cutoff(values: tf.Tensor, bound: tf.Tensor, modes: int) -> None:
    def warn(values: np.ndarray, bound: float) -> None:
        cutoff.warn_if_unsafe(modes, cutoff.safe_cuts(values, bound, len(values)), 1)

    # Neither XLA nor a server can call back into Python.
    if not (tracing.for_xla() or tracing.for_export()):
        tf.numpy_function(warn, [values, bound], [])


@contextlib.contextmanager
def _raising_value_errors() -> Iterator[None]:
    """In an eager call, bad weights get the same type of error as on the host."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None


def _spoil_under_xla(values: tf.Tensor, is_bad: tf.Tensor) -> tf.Tensor:
    if not tracing.for_xla():
        return values
    return tf.where(is_bad, tf.constant(math.nan, values.dtype), values)
