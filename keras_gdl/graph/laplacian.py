"""A graph's similarities, and the Laplacians that they define."""

from typing import Any

import numpy as np
from scipy import sparse

from keras_gdl.graph import conversion
from keras_gdl.graph.backend import NUMPY, Array, Backend
from keras_gdl.graph.graph import Graph, check_graph

NORMALIZATIONS = (None, "symmetric")

# The two directions of a link may differ by this share: float32's rounding, with room.
ASYMMETRY = 1e-5

ASYMMETRIC_WEIGHT = (
    "A spectrum needs symmetric weights. Received: edge {} -> {} with weight {}, and "
    "its reverse with {}. Add the reverse of each edge with the same weight, as "
    "`Graph.from_points(..., symmetric=True)` does."
)


def weights_of(graph: Graph) -> np.ndarray:
    """The edges' weights in float64, which default to 1 and must not be negative."""
    weights = check_graph(graph).edge_weights
    if weights is None:
        return np.ones(len(graph.edges))
    if weights.min(initial=0) < 0:
        edge = np.argmax(weights < 0)
        source, target = graph.edges[edge]
        raise ValueError(
            f"`edge_weights` must not be negative. Received: {weights[edge]} on edge "
            f"{source} -> {target}. Turn them into similarities, by `abs` or `exp`."
        )
    return weights.astype(np.float64)


def similarities(graph: Graph) -> sparse.csr_array:
    """The symmetric `W`. Duplicate edges add up, and a weight of 0 is no edge."""
    weights = weights_of(graph)
    matrix = conversion.to_matrix(graph.edges, weights, graph.num_nodes)
    reverse = matrix.T.tocsr()
    sources, targets = ((1 - ASYMMETRY) * matrix > reverse).nonzero()
    if len(sources):
        edge = sources[0], targets[0]
        raise ValueError(ASYMMETRIC_WEIGHT.format(*edge, matrix[edge], reverse[edge]))
    matrix = (matrix + reverse) / 2
    matrix.eliminate_zeros()
    return matrix


def laplacian_terms(
    on: Backend,
    sources: Array,
    targets: Array,
    weights: Array,
    num_nodes: Any,
    normalization: str | None,
) -> tuple[Array, Array]:
    """The Laplacian as a diagonal, less one value at each edge's `(target, source)`.

    That is `D` and `W`, or `I` and `D^-1/2 W D^-1/2`. An isolated node's row is 0 in
    both. The sparse matrix, the dense one and `ChebyshevConv` all start from here.
    """
    degrees = on.segment_sum(weights, targets, num_nodes)
    if normalization is None:
        return degrees, weights
    is_linked = on.cast(degrees > 0, degrees.dtype)
    scales = is_linked * on.rsqrt(degrees + (1 - is_linked))
    return is_linked, weights * on.gather(scales, sources) * on.gather(scales, targets)


def laplacian(weights: sparse.csr_array, normalization: str | None) -> sparse.csr_array:
    links = weights.tocoo()
    diagonal, links.data = laplacian_terms(
        NUMPY, links.col, links.row, links.data, weights.shape[0], normalization
    )
    return sparse.csr_array(sparse.diags_array(diagonal) - links)
