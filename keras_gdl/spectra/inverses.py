"""Inverses of a sparse symmetric matrix, shifted so that its lowest modes stand out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

Operator = Callable[[np.ndarray], np.ndarray]


class Inverse(NamedTuple):
    apply: Operator
    modes_below: int  # How many eigenvalues lie below the shift.


def hubs(matrix: sparse.csr_array) -> np.ndarray:
    """Marks the nodes with far more neighbours than others have."""
    degrees = np.diff(matrix.indptr)
    return degrees > 2 * max(len(degrees) ** 0.5, degrees.mean())


def shifted_inverses(matrix: sparse.csr_array) -> list[Inverse]:
    """One shifted to just below 0, and a second where hubs lift the other modes.

    A hub that is linked to all nodes adds its weight to every eigenvalue but the first.
    Seen from 0, those then lie too close together. All but one for each hub lie above
    the lowest of the matrix without hubs, which Gershgorin's circles bound from below.
    """
    size, is_hub = matrix.shape[0], hubs(matrix)
    # The matrix itself is singular. Shifted, it is definite and needs no pivoting.
    # A few heavy rows must not set the shift: from afar, the lowest modes blur.
    links = abs(matrix).sum(axis=1) - matrix.diagonal()
    margin = 2e-3 / size * np.median(links) + 1e-14 * matrix.diagonal().max()
    if not is_hub.any():
        return [Inverse(_factors(_shifted(matrix, -margin), "MMD_AT_PLUS_A").solve, 0)]

    others = np.flatnonzero(~is_hub)
    inner = matrix[others][:, others]
    floor = np.min(2 * inner.diagonal() - abs(inner).sum(axis=1))
    # The search for an order of elimination takes the square of a hub's degree. Hubs
    # belong at the end of that order anyway, so it runs without them.
    places = _factors(_shifted(inner, -margin), "MMD_AT_PLUS_A").perm_c
    order = np.concatenate([others[np.argsort(places)], np.flatnonzero(is_hub)])
    shifts = [-margin, floor - margin] if floor > 10 * margin else [-margin]
    return [_inverse(_shifted(matrix, shift), order) for shift in shifts]


def _shifted(matrix: sparse.csr_array, shift: float) -> sparse.csr_array:
    return sparse.csr_array(matrix - shift * sparse.eye_array(matrix.shape[0]))


def _inverse(matrix: sparse.csr_array, order: np.ndarray) -> Inverse:
    factors, back = _factors(matrix[order][:, order], "NATURAL"), np.argsort(order)
    # By Sylvester's law, there are as many negative eigenvalues as negative pivots.
    negative = int(np.sum(factors.U.diagonal() < 0))
    return Inverse(lambda vector: factors.solve(vector[order])[back], negative)


def _factors(matrix: sparse.csr_array, order: str) -> linalg.SuperLU:
    options = {"SymmetricMode": True}
    return linalg.splu(matrix.tocsc(), order, diag_pivot_thresh=0, options=options)
