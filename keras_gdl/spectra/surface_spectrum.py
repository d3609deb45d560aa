"""The modes of a surface, which don't depend on how it is sampled."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from keras_gdl.graph.graph import Graph, check_graph
from keras_gdl.spectra.spectrum import SurfaceSpectrum, check_modes, lowest_modes, signs
from keras_gdl.spectra.surface_laplacian import medians, surface_of

# How much stiffer than a usual vertex a sliver's may be. Its area grows to fit, by next
# to nothing. Else rounding at the top of the spectrum would drown the bottom.
_MAX_STIFFNESS = 1e8
# A loose part is a crumb if one with as many vertices has so many times its area.
_CRUMB = 1000


def surface_spectrum(graph: Graph, modes: int) -> SurfaceSpectrum:
    """The lowest modes of a surface's Laplace-Beltrami operator: `L v = λ M v`.

    Unlike those of `spectrum`, they belong to the shape: a finer mesh of it, or a cloud
    of its points, has about the same. `L` is that of Sharp and Crane, "A Laplacian for
    Nonmanifold Triangle Meshes" (SGP 2020), so a mesh may be open, non-manifold,
    disconnected, and hold slivers. Its seams are welded. A vertex on no surface gets
    zeros, and a loose crumb takes no mode. Signs, repeated eigenvalues and limits are
    as for `spectrum`.

    Args:
        graph: A mesh, or a cloud without faces. Its `positions` are in 3 or 2
            dimensions, and its edges don't matter.
        modes: How many eigenpairs to keep.

    Returns:
        A named tuple in float64: ascending `values [d]`, `vectors [N, d]` with
        `Vᵀ M V = I`, and `mass [N]`, the areas on the diagonal of `M`.

    Example:

    >>> corners = [[0, 0], [2, 0], [2, 1], [0, 1]]
    >>> sheet = gdl.Graph.from_mesh(corners, [[0, 1, 2], [0, 2, 3]])
    >>> values, vectors, mass = gdl.surface_spectrum(sheet, modes=2)
    >>> float(values[0]), vectors.shape, float(mass.sum().round(6))
    (0.0, (4, 2), 2.0)
    """
    modes = check_modes(modes, check_graph(graph).num_nodes)
    stiffness, areas, unit, rows = surface_of(graph)
    if modes > len(areas):
        raise ValueError(
            "`modes` must be at most the number of distinct points on the surface, "
            f"{len(areas)} of the {len(rows)} nodes. Received: {modes}."
        )
    parts = csgraph.connected_components(stiffness, directed=False)[1]
    usual = medians(areas, parts)[parts]
    areas = np.maximum(areas, stiffness.diagonal() * usual / _MAX_STIFFNESS)
    kept = _without_crumbs(parts, areas, modes)
    scales = sparse.diags_array(areas[kept] ** -0.5)
    matrix = sparse.csr_array(scales @ stiffness[kept][:, kept] @ scales)
    typical = 2 * medians(
        matrix.diagonal(), np.unique(parts[kept], return_inverse=True)[1]
    )
    values, found = lowest_modes(matrix, modes, typical.min(), is_singular=True)
    vectors = np.zeros((len(areas), modes))
    vectors[kept] = scales @ found / unit

    # Nodes that share a row share its area.
    is_used = rows >= 0
    shares = np.bincount(rows[is_used])
    mass = np.where(is_used, (areas / shares)[rows], 0) * unit**2
    vectors = np.where(is_used[:, None], vectors[rows], 0)
    vectors *= signs(vectors)
    return SurfaceSpectrum(values / unit**2, vectors, mass)


def _without_crumbs(parts: np.ndarray, areas: np.ndarray, modes: int) -> np.ndarray:
    """The rows that get modes. Each loose part would take one, for its eigenvalue 0."""
    sizes, totals = np.bincount(parts), np.bincount(parts, areas)
    order, largest = np.lexsort((-totals, -sizes)), np.empty(len(sizes))
    largest[order] = np.maximum.accumulate(totals[order])
    is_kept = totals * _CRUMB > largest
    if sizes[is_kept].sum() < modes:
        is_kept[:] = True
    if is_kept.sum() > modes:
        raise ValueError(
            f"The surface has {is_kept.sum()} loose parts, and each needs a mode for "
            f"its constant. Received: modes={modes}. Keep more modes, or fewer parts."
        )
    return np.flatnonzero(is_kept[parts])
