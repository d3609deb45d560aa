"""The lowest eigenpairs of a graph's matrix, one connected component at a time.

A sparse solver would miss the eigenvalues that components share, 0 above all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import ArpackError

from keras_gdl.spectra import lanczos

# Sizes of a component. Up to the first, those of one size are decomposed in one call.
MAX_STACKED_NODES = 1000
MAX_DENSE_NODES = 2**14
# Lanczos pays for up to one mode in this many nodes.
_NODES_PER_SPARSE_MODE = 8
_ENTRIES_PER_STACK = 2**22


class _Stack(NamedTuple):
    """Components of one size."""

    nodes: np.ndarray  # [components, size]
    values: np.ndarray  # [components, found], ascending
    vectors: np.ndarray  # [components, size, at most the modes to keep]


def lowest(
    matrix: sparse.csr_array, modes: int, count: int, is_singular: bool
) -> tuple[np.ndarray, np.ndarray]:
    """At least the `count` lowest values, ascending, and the first `modes` vectors.

    `is_singular` says that each component's lowest value is exactly 0.
    """
    stacks = list(_solve_components(matrix, modes, count))
    if is_singular:
        for stack in stacks:
            stack.values[:, 0] = 0
            stack.values.clip(min=0, out=stack.values)
    values = np.concatenate([stack.values.ravel() for stack in stacks])
    order = np.argsort(values, kind="stable")
    vectors, start = np.zeros((matrix.shape[0], modes)), 0
    for stack in stacks:
        places = order[:modes] - start
        for column in np.flatnonzero((places >= 0) & (places < stack.values.size)):
            part, mode = divmod(places[column], stack.values.shape[1])
            vectors[stack.nodes[part], column] = stack.vectors[part, :, mode]
        start += stack.values.size
    # Past the last value of a partly solved component, the list has holes.
    ends = [s.values.max() for s in stacks if s.values.size < s.nodes.size]
    values = values[order]
    return values[values <= min(ends, default=np.inf)], vectors


def _solve_components(
    matrix: sparse.csr_array, modes: int, count: int
) -> Iterator[_Stack]:
    labels = csgraph.connected_components(matrix, directed=False)[1]
    sizes = np.bincount(labels)[labels]
    largest = sizes.max()
    if largest > MAX_DENSE_NODES and modes * _NODES_PER_SPARSE_MODE > largest:
        raise ValueError(
            f"A component of {largest} nodes is too large for the dense solver, whose "
            f"limit is {MAX_DENSE_NODES}. `modes` must then be at most "
            f"{largest // _NODES_PER_SPARSE_MODE}. Received: {modes}."
        )
    order = np.lexsort((labels, -sizes))
    matrix, start = matrix[order][:, order], 0
    for size, total in np.transpose(np.unique(sizes, return_counts=True))[::-1]:
        end, step = start + total, max(_ENTRIES_PER_STACK // size**2, 1) * size
        for low in range(start, end, step):
            span = slice(low, min(low + step, end))
            values, vectors = _solve(matrix[span, span], size, count)
            nodes = order[span].reshape(-1, size)
            yield _Stack(nodes, values, np.ascontiguousarray(vectors[..., :modes]))
        start = end


def _solve(
    blocks: sparse.csr_array, size: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Decomposes each diagonal block of `size` rows."""
    if size <= MAX_STACKED_NODES:
        entries = blocks.tocoo()
        dense = np.zeros((blocks.shape[0], size))
        dense[entries.row, entries.col % size] = entries.data
        return np.linalg.eigh(dense.reshape(-1, size, size))
    spans = [slice(low, low + size) for low in range(0, blocks.shape[0], size)]
    if size <= MAX_DENSE_NODES and count * _NODES_PER_SPARSE_MODE > size:
        pairs = [_dense(blocks[span, span]) for span in spans]
    else:
        pairs = [_sparse(blocks[span, span], count) for span in spans]
    return np.stack([pair[0] for pair in pairs]), np.stack([pair[1] for pair in pairs])


def _dense(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return scipy.linalg.eigh(matrix.toarray(), driver="evd", overwrite_a=True)


def _sparse(matrix: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        return lanczos.lowest(matrix, count)
    except ArpackError as error:
        if matrix.shape[0] > MAX_DENSE_NODES:
            raise RuntimeError(
                f"The eigenvalues of a component of {matrix.shape[0]} nodes lie too "
                "close together for the sparse solver. Drop edges of negligible "
                "weight, or widen `sigma`."
            ) from error
    values, vectors = _dense(matrix)
    return values[:count], vectors[:, :count]
