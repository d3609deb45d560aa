"""The lowest eigenpairs of a large, sparse, positive semi-definite matrix."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from keras_gdl.spectra.inverses import Inverse, Operator, hubs, shifted_inverses

_MAX_RESTARTS = 500
# Of the search for missed eigenvalues, which only has to tell whether there is one.
_LOOSE = 1e-3


def lowest(matrix: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` values, ascending, and their vectors. The matrix's graph is connected."""
    scaled = matrix / abs(matrix).sum(axis=1).max()
    if _fills_in(scaled):
        # This too has the same eigenvectors, in the reverse order.
        operators = [Inverse(lambda vector: 2 * vector - scaled @ vector, 0)]
    else:
        operators = shifted_inverses(scaled)
    rng, vectors = np.random.default_rng(0), np.empty((matrix.shape[0], 0))
    ends = [*(operator.modes_below for operator in operators[1:]), count]
    for operator, end in zip(operators, ends, strict=True):
        if (missing := min(end, count) - vectors.shape[1]) > 0:
            more = _all_largest(operator.apply, missing, vectors, rng)
            vectors = np.hstack([vectors, more]) if vectors.size else more
    values = np.einsum("nd,nd->d", vectors, matrix @ vectors)
    order = np.argsort(values)
    return values[order], vectors[:, order]


def _all_largest(
    apply: Operator, count: int, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The vectors of `_largest`, with every copy of a repeated eigenvalue.

    Lanczos sees one vector of each eigenspace, and finds the others only by rounding.
    So the search goes on outside the vectors found, until nothing better turns up.
    """
    gains, vectors = _largest(apply, count, known, rng)
    while True:
        found = np.hstack([known, vectors]) if known.size else vectors
        if _largest(apply, 1, found, rng, _LOOSE)[0][0] <= gains.min() * (1 + 1e-9):
            return vectors
        more_gains, more = _largest(apply, max(count // 4, 1), found, rng)
        gains = np.concatenate([gains, more_gains])
        best = np.argsort(-gains)[:count]
        gains, vectors = gains[best], np.hstack([vectors, more])[:, best]


def _fills_in(matrix: sparse.csr_array) -> bool:
    """Whether the factors would be nearly dense, as those of a random graph are.

    The nodes at one distance from a first one cut the graph, and a cut becomes a dense
    block. Where it is wide, the graph is well knit and Lanczos converges without
    inverting. Hubs shorten all distances, so they count as a cut of their own.
    """
    is_hub = hubs(matrix)
    links = abs(matrix[~is_hub][:, ~is_hub] if is_hub.any() else matrix)
    parts = csgraph.connected_components(links, directed=False)[1]
    first = np.argmax(parts == np.bincount(parts).argmax())
    hops = csgraph.dijkstra(links, indices=first, unweighted=True)
    # Nodes with one or two neighbours are eliminated at no cost.
    branches = np.isfinite(hops) & (np.diff(links.indptr) > 3)
    widest = np.bincount(hops[branches].astype(np.int64)).max(initial=is_hub.sum())
    return bool(widest > max(2000, 10 * matrix.shape[0] ** 0.5))


def _largest(
    apply: Operator,
    count: int,
    known: np.ndarray,
    rng: np.random.Generator,
    tolerance: float = 1e-13,
) -> tuple[np.ndarray, np.ndarray]:
    """The operator's largest eigenpairs that are orthogonal to the `known` vectors."""

    def outside(vector: np.ndarray) -> np.ndarray:
        return vector - known @ (vector @ known) if known.size else vector

    size = len(known)
    operator = linalg.LinearOperator(
        (size, size), lambda vector: outside(apply(outside(vector))), dtype=np.float64
    )
    start = outside(rng.standard_normal(size))
    return linalg.eigsh(
        operator, count, which="LA", v0=start, tol=tolerance, maxiter=_MAX_RESTARTS
    )
