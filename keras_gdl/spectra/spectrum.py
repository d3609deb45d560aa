"""The eigenvalues and eigenvectors of a graph's Laplacian."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from keras_gdl.arguments import check_choice, check_integer
from keras_gdl.graph import arrays
from keras_gdl.graph.graph import Graph
from keras_gdl.graph.laplacian import NORMALIZATIONS, laplacian, similarities
from keras_gdl.spectra import cutoff, eigenpairs

ENDS = ("lowest", "highest")
# Nodes times modes: 2 GiB of float64.
MAX_BASIS_ENTRIES = 2**28
# An entry within this share of a vector's largest ties with it, when its sign is fixed.
SIGN_TIE = 1e-6
# Solved past the cut-off, to see whether that splits an eigenvalue.
_SPARE_MODES = 6


class Spectrum(NamedTuple):
    """Modes of a Laplacian, as `spectrum` returns them.

    Attributes:
        values: `[d]` eigenvalues, ascending.
        vectors: `[N, d]` orthonormal eigenvectors, one in each column.
    """

    values: np.ndarray
    vectors: np.ndarray


class SurfaceSpectrum(NamedTuple):
    """Modes that are orthonormal under `mass`, as `surface_spectrum` returns them."""

    values: np.ndarray
    vectors: np.ndarray
    mass: np.ndarray


def spectrum(
    graph: Graph,
    modes: int | None = None,
    normalization: str | None = None,
    which: str = "lowest",
) -> Spectrum:
    """Decomposes a graph's Laplacian, in float64.

    Each connected component has one eigenvalue 0, an isolated node included. Each
    vector's largest entry is positive. Inside a repeated eigenvalue the vectors depend
    on the solver, and a cut-off there gets a warning. It runs on NumPy and SciPy alone,
    so a `transform` may call it in a worker process.

    Args:
        graph: A graph with symmetric weights that are not negative. They default to 1.
        modes: How many eigenpairs to keep. Defaults to all. Nodes times modes may reach
            2**28, and beyond 16,384 nodes a component yields an eighth of its modes.
        normalization: `None` for `D - W`, or `"symmetric"` for `I - D^-1/2 W D^-1/2`.
        which: Whether to keep the `"lowest"` or the `"highest"` modes.

    Example:

    >>> path = gdl.Graph([[0, 1], [1, 0], [1, 2], [2, 1]])
    >>> values, vectors = gdl.spectrum(path, modes=2)
    >>> values.round(6), vectors.shape
    (array([0., 1.]), (3, 2))
    """
    check_choice("normalization", normalization, NORMALIZATIONS)
    check_choice("which", which, ENDS)
    matrix, total = laplacian(similarities(graph), normalization), graph.num_nodes
    if modes is None and total == 0:
        return Spectrum(np.empty(0), np.empty((0, 0)))
    modes = check_modes(total if modes is None else modes, total)
    bound = 2 * matrix.diagonal().max()
    if which == "highest":
        bound = 2.0 if normalization else bound
        matrix = sparse.csr_array(bound * sparse.eye_array(total) - matrix)
    values, vectors = lowest_modes(matrix, modes, bound, which == "lowest")
    if which == "highest":
        values, vectors = np.maximum(bound - values[::-1], 0), vectors[:, ::-1]
    return Spectrum(values, vectors * signs(vectors))


def lowest_modes(
    matrix: sparse.csr_array, modes: int, bound: float, is_singular: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`eigenpairs.lowest`, with a warning to the caller's caller of a bad cut-off."""
    # The second pass looks as far above the cut-off as a safe one can lie below it.
    for count in (modes + _SPARE_MODES, 2 * modes + _SPARE_MODES):
        values, vectors = eigenpairs.lowest(matrix, modes, count, is_singular)
        cuts = cutoff.safe_cuts(values, bound, matrix.shape[0])
        if len(cuts) and abs(cuts - modes).min() <= max(len(values) - modes, 0):
            break
    cutoff.warn_if_unsafe(modes, cuts, stacklevel=3)
    return values[:modes], vectors


def check_spectrum(spectrum: Spectrum | SurfaceSpectrum) -> Spectrum | SurfaceSpectrum:
    """A user's spectrum, as finite arrays that fit each other."""
    if not isinstance(spectrum, tuple) or len(spectrum) not in (2, 3):
        raise TypeError(
            "`spectrum` must be a `Spectrum`, as `keras_gdl.spectrum` returns it, or "
            f"the result of `surface_spectrum`. Received: {type(spectrum).__name__}."
        )
    values = arrays.as_floats("values", spectrum[0], 1, finite=True)
    vectors = arrays.as_floats("vectors", spectrum[1], 2, finite=True)
    if not 0 < len(values) == vectors.shape[1] <= len(vectors):
        raise ValueError(
            "A spectrum needs `values` [modes] and `vectors` [num_nodes, modes], with "
            f"1 to num_nodes modes. Received: shapes {values.shape} and "
            f"{vectors.shape}."
        )
    if len(spectrum) == 2:
        return Spectrum(values, vectors)
    mass = arrays.as_floats("mass", spectrum[2], 1, finite=True)
    if len(mass) != len(vectors) or mass.min() < 0:
        raise ValueError(
            f"`mass` must hold an area for each of the {len(vectors)} nodes, none of "
            f"them negative. Received: {len(mass)}, from {mass.min(initial=0)} up."
        )
    return SurfaceSpectrum(values, vectors, mass)


def check_modes(modes: int, total: int) -> int:
    modes = check_integer("modes", modes)
    if modes > total:
        raise ValueError(
            f"`modes` must be at most the number of nodes, {total}. Received: {modes}."
        )
    if modes * total > MAX_BASIS_ENTRIES:
        raise ValueError(
            f"A basis of {total} nodes by {modes} modes is past the limit of "
            f"{MAX_BASIS_ENTRIES} entries. Keep fewer `modes`, or use `ChebyshevConv`, "
            "which needs no basis."
        )
    return modes


def signs(vectors: np.ndarray) -> np.ndarray:
    sizes = np.abs(vectors)
    first = np.argmax(sizes >= (1 - SIGN_TIE) * sizes.max(axis=0), axis=0)
    return np.sign(vectors[first, np.arange(len(first))])
