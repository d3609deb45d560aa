"""`keras_gdl.spectrum` for graphs that are tensors, by dense matrices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_gdl.graph.laplacian import ASYMMETRIC_WEIGHT, ASYMMETRY
from keras_gdl.ops import segments, tensors, tracing
from keras_gdl.ops.spectral.laplacian import WeightedGraph, raising_value_errors
from keras_gdl.ops.spectral.signals import spoil_under_xla
from keras_gdl.ops.tensors import Size, size_of
from keras_gdl.spectra import cutoff
from keras_gdl.spectra.spectrum import SIGN_TIE

MAX_DENSE_NODES = 4096
_ENTRIES_PER_STACK = 2**22

_TOO_MANY = (
    f"`LaplacianSpectrum` decomposes a dense matrix, of at most {MAX_DENSE_NODES} "
    "nodes. Received: {}. For a batch, pass `graph_sizes`. For a larger graph, use "
    "`FixedSpectrum` or `ChebyshevConv`."
)


class Choice(NamedTuple):
    """Which modes of which Laplacian."""

    modes: int | None
    normalization: str | None
    which: str


class _Stack(NamedTuple):
    """Graphs of one size, one after another."""

    union: WeightedGraph
    numbers: tf.Tensor  # [graphs, size] each node's number in the batch, for errors.


def decompose(graph: WeightedGraph, choice: Choice) -> tuple[tf.Tensor, tf.Tensor]:
    """`[d]` values and `[N, d]` vectors."""
    count = graph.num_nodes
    too_few = "`modes` must be at most the number of nodes, {}. Received: "
    count = _require(count >= (choice.modes or 0), count, f"{too_few}{choice.modes}.")
    count = _require(count <= MAX_DENSE_NODES, count, _TOO_MANY)
    numbers = tf.range(count, dtype=tf.int64)[None]
    values, vectors = _solve(_Stack(graph._replace(num_nodes=count), numbers), choice)
    return values[0], vectors[0]


def decompose_each(
    graph: WeightedGraph, sizes: tf.Tensor, choice: Choice
) -> tuple[tf.Tensor, tf.Tensor]:
    """`[G, d]` values and `[N, d]` vectors, with each graph's own in its rows.

    Only graphs of one size are stacked. Padding would change the vectors inside a
    repeated eigenvalue, and so make a graph's basis depend on its batch.
    """
    largest = tf.reduce_max(tf.pad(sizes, [[0, 1]], constant_values=1))
    with raising_value_errors():
        holds = largest <= MAX_DENSE_NODES
        sizes = tensors.require(holds, sizes, _TOO_MANY, lambda: [largest])
        graph, sizes, graph_order, node_order, edge_counts = _by_size(graph, sizes)
    width = tf.cast(choice.modes or largest, tf.int64)
    node_starts, edge_starts = (
        tf.cumsum(tf.pad(counts, [[1, 0]])) for counts in (sizes, edge_counts)
    )
    run_ends = tf.searchsorted(sizes, sizes, "right", tf.int64)

    def one_stack(first: tf.Tensor, values: Any, vectors: Any) -> Any:
        size = sizes[first]
        room = tf.maximum(_ENTRIES_PER_STACK // (size * size), 1)
        last = tf.minimum(run_ends[first], first + room)
        low, high = node_starts[first], node_starts[last]
        ends = [x[edge_starts[first] : edge_starts[last]] for x in graph[:3]]
        union = WeightedGraph(ends[0] - low, ends[1] - low, ends[2], high - low)
        numbers = tf.reshape(node_order[low:high], [-1, size])
        found, columns = _solve(_Stack(union, numbers), choice)
        kept = size_of(found, 1)
        found = tf.gather(found, tf.minimum(tf.range(width), kept - 1), axis=1)
        columns = tf.pad(tf.reshape(columns, [-1, kept]), [[0, 0], [0, width - kept]])
        return last, _append(values, found), _append(vectors, columns)

    def starting_with(rows: Size) -> tf.TensorArray:
        array = tf.TensorArray(
            tf.float64, 0, True, infer_shape=False, element_shape=[None, None]
        )
        return _append(array, tf.zeros([rows, width], tf.float64))

    empty = tf.reduce_sum(tf.cast(tf.equal(sizes, 0), tf.int64))
    _, values, vectors = tf.while_loop(
        lambda first, *_: first < size_of(sizes),
        one_stack,
        (empty, starting_with(empty), starting_with(0)),
        parallel_iterations=1,
    )
    return (
        tf.gather(values.concat(), tf.math.invert_permutation(graph_order)),
        tf.gather(vectors.concat(), tf.math.invert_permutation(node_order)),
    )


def _append(array: tf.TensorArray, rows: tf.Tensor) -> tf.TensorArray:
    return array.write(array.size(), rows)


def _by_size(graph: WeightedGraph, sizes: tf.Tensor) -> tuple[Any, ...]:
    """The batch with its smallest graphs first, and its edges graph by graph.

    Then the new sizes, the old numbers of its graphs and nodes, and each graph's
    number of edges.
    """
    ids = segments.segments_of_sizes(sizes, graph.num_nodes)
    with tf.control_dependencies([graph.sources]):  # They carry both ends' check.
        is_crossing = tf.gather(ids, graph.sources) != tf.gather(ids, graph.targets)
    ids = tensors.require(
        ~tf.reduce_any(is_crossing),
        ids,
        "Edge {} links two graphs, so `graph_sizes` doesn't fit `edges`.",
        lambda: [tf.where(is_crossing)[0, 0]],
    )
    graph_order = _order(sizes)
    ranks = tf.gather(tf.math.invert_permutation(graph_order), ids)
    node_order, edge_ranks = _order(ranks), tf.gather(ranks, graph.sources)
    numbers, edge_order = tf.math.invert_permutation(node_order), _order(edge_ranks)
    sources, targets, weights = (tf.gather(x, edge_order) for x in graph[:3])
    ends = tf.gather(numbers, sources), tf.gather(numbers, targets)
    return (
        WeightedGraph(*ends, tf.stop_gradient(weights), graph.num_nodes),
        tf.gather(sizes, graph_order),
        graph_order,
        node_order,
        segments.segment_sizes(edge_ranks, size_of(sizes), tf.int64),
    )


def _order(keys: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.argsort(keys, stable=True), tf.int64)


def _require(holds: Any, count: Size, message: str) -> Size:
    if not isinstance(count, int):
        return tensors.require(holds, count, message, lambda: [count])
    if not holds:
        raise ValueError(message.format(count))
    return count


def _solve(stack: _Stack, choice: Choice) -> tuple[tf.Tensor, tf.Tensor]:
    """`[graphs, d]` and `[graphs, size, d]`. Small graphs give all their modes."""
    modes, normalization, which = choice
    # The gradient of `eigh` is wrong at repeated eigenvalues, which most graphs have.
    matrices = tf.stop_gradient(_laplacians(stack, normalization))
    values, vectors = tf.linalg.eigh(matrices)
    diagonals = tf.pad(tf.linalg.diag_part(matrices), [[0, 0], [0, 1]])
    bounds = 2 * tf.reduce_max(diagonals, axis=1, keepdims=True)
    values *= tf.cast(values > cutoff.RESOLUTION * bounds, values.dtype)
    if modes is not None:
        from_end = values if which == "lowest" else bounds - values[:, ::-1]
        _warn_of_cutoff(from_end, bounds, modes)
        kept = slice(modes) if which == "lowest" else slice(-modes, None)
        values, vectors = values[:, kept], vectors[:, :, kept]
    # XLA's `eigh` turns NaN into numbers.
    is_bad = tf.reduce_any(tf.math.is_nan(matrices))
    vectors *= _signs(vectors)
    return spoil_under_xla(values, is_bad), spoil_under_xla(vectors, is_bad)


def _laplacians(stack: _Stack, normalization: str | None) -> tf.Tensor:
    graph = stack.union._replace(weights=_symmetric_weights(stack)).both_ways()
    diagonal, weights = graph.laplacian(normalization)
    diagonals = tf.reshape(diagonal, tf.shape(stack.numbers))
    stack = stack._replace(union=graph._replace(weights=weights))
    return tf.linalg.diag(diagonals) - _matrices(stack)


def _matrices(stack: _Stack) -> tf.Tensor:
    sources, targets, weights, count = stack.union
    graphs, size = size_of(stack.numbers), size_of(stack.numbers, 1)
    places = sources * size + targets % size
    entries = segments.segment_sum(weights, places, count * size)
    return tf.reshape(entries, [graphs, size, size])


def _symmetric_weights(stack: _Stack) -> tf.Tensor:
    """Returns the weights, which must be the same in both directions."""
    matrices = _matrices(stack)
    is_bad = (1 - ASYMMETRY) * matrices > tf.linalg.matrix_transpose(matrices)

    def describe() -> Sequence[tf.Tensor]:
        graph, source, target = tf.unstack(tf.where(is_bad)[0], 3)
        ends = stack.numbers[graph, source], stack.numbers[graph, target]
        return *ends, matrices[graph, source, target], matrices[graph, target, source]

    with raising_value_errors():
        is_symmetric = ~tf.reduce_any(is_bad)
        weights = tensors.require(
            is_symmetric, stack.union.weights, ASYMMETRIC_WEIGHT, describe
        )
    return spoil_under_xla(weights, ~is_symmetric)


def _signs(vectors: tf.Tensor) -> tf.Tensor:
    sizes = tf.abs(vectors)
    is_largest = sizes >= (1 - SIGN_TIE) * tf.reduce_max(sizes, 1, keepdims=True)
    is_first = is_largest & (tf.cumsum(tf.cast(is_largest, tf.int32), 1) == 1)
    first = vectors * tf.cast(is_first, vectors.dtype)
    return tf.sign(tf.reduce_sum(first, 1, keepdims=True))


def _warn_of_cutoff(values: tf.Tensor, bounds: tf.Tensor, modes: int) -> None:
    def warn(stack: np.ndarray, bounds: np.ndarray) -> None:
        for values, bound in zip(stack, bounds, strict=True):
            if modes < len(values):
                cuts = cutoff.safe_cuts(values, bound, len(values))
                cutoff.warn_if_unsafe(modes, cuts, 1)

    # Neither XLA nor a server can call back into Python.
    if not (tracing.for_xla() or tracing.for_export()):
        tf.numpy_function(warn, [values, bounds], [])
