"""Edges between points that are close, ordered by target. None is a loop."""

import itertools
import math

import numpy as np
from scipy.spatial import KDTree

from keras_gdl.graph.mesh import symmetrized

MAX_EDGES = 2**28

# The share of the radius that a coordinate's rounding may count for. Beyond it, the
# coordinates can't tell a grid's sides from its diagonals.
_MOST_SLACK = 1 / 16


class _Ball:
    """A radius that includes a point on its border, however `dtype` rounded the two."""

    def __init__(self, positions: np.ndarray, radius: float, dtype: np.dtype) -> None:
        rounding = _rounding(positions, dtype)
        self._positions, self._rounding = positions, rounding
        self._radius = radius * (1 + max(8 * rounding, 1e-12))
        largest = np.abs(positions).max(axis=0, initial=0)
        # No point farther than this is inside.
        self.reach = self._radius + 2 * math.hypot(*self._slack(largest))

    def holds(self, pairs: np.ndarray) -> np.ndarray:
        """Whether each pair may have been within the radius before it was rounded."""
        squares = np.zeros(len(pairs))
        for coordinates in self._positions.T:
            a, b = coordinates[pairs.T].astype(float)
            gaps = np.maximum(np.abs(a - b) - self._slack(a) - self._slack(b), 0)
            squares += np.square(gaps / self._radius)
        return squares <= 1

    def _slack(self, coordinates: np.ndarray) -> np.ndarray:
        errors = self._rounding * np.abs(coordinates, dtype=float)
        return np.minimum(errors, _MOST_SLACK * self._radius)


def nearest(
    positions: np.ndarray, k: int, radius: float, dtype: np.dtype
) -> np.ndarray:
    """An edge into each point from its `k` nearest others within `radius`.

    `dtype` is the type that the user held the positions in.
    """
    count = len(positions)
    k = min(k, count - 1)
    if k < 1:
        return np.empty((0, 2), np.int64)
    _check_size(count * k, "Lower `k`.")
    ball = _Ball(positions, radius, dtype) if radius < math.inf else None
    # A tree can't split equal points, and scans may hold a great many.
    candidates = _first_copies(positions, k + 1)
    _, found = KDTree(positions[candidates]).query(
        positions,
        k + 1,
        distance_upper_bound=ball.reach if ball else radius,
        workers=-1,
    )
    sources = np.append(candidates, -1)[found]
    # Among its copies a point needn't come first, or be found at all.
    keep = (sources >= 0) & (sources != np.arange(count)[:, None])
    keep[keep.all(axis=1), -1] = False
    edges = np.stack([sources[keep], np.nonzero(keep)[0]], axis=1)
    return edges[ball.holds(edges)] if ball else edges


def within(positions: np.ndarray, radius: float, dtype: np.dtype) -> np.ndarray:
    """Edges both ways between all points at most `radius` apart."""
    tree, count = KDTree(positions), len(positions)
    ball = _Ball(positions, radius, dtype)
    if count**2 > MAX_EDGES:
        edges = tree.count_neighbors(tree, ball.reach) - count
        _check_size(edges, "Lower `radius`, or cap the neighbours with `k`.")
    pairs = tree.query_pairs(ball.reach, output_type="ndarray")
    return symmetrized(pairs[ball.holds(pairs)].astype(np.int64), count)


def on_grid(shape: tuple[int, ...], radius: int) -> np.ndarray:
    """Edges between the cells that are at most `radius` apart along every axis."""
    reaches = [min(radius, size - 1) for size in shape]
    links = [n * (2 * r + 1) - r * (r + 1) for n, r in zip(shape, reaches, strict=True)]
    _check_size(math.prod(links) - math.prod(shape), "Lower `radius`.")
    cells = np.arange(math.prod(shape)).reshape(shape)
    padded = np.pad(cells, [(reach, reach) for reach in reaches], constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, shape)
    steps = itertools.product(*(range(2 * reach + 1) for reach in reaches))
    sources = np.stack([windows[step].ravel() for step in steps], axis=1)
    keep = (sources >= 0) & (sources != cells.reshape(-1, 1))
    return np.stack([sources[keep], np.nonzero(keep)[0]], axis=1)


def gaussian(positions: np.ndarray, edges: np.ndarray, sigma: float) -> np.ndarray:
    offsets = (positions[edges[:, 0]] - positions[edges[:, 1]]) / sigma
    return np.exp(-0.5 * np.square(offsets).sum(axis=1))


def _rounding(positions: np.ndarray, dtype: np.dtype) -> float:
    """The relative error that the coordinates may have."""
    if dtype.kind != "f":
        return 0.0
    # Fractions that float32 holds exactly have come from it, as those of most files do.
    with np.errstate(over="ignore"):
        is_widened = dtype.itemsize > 4 and (positions.astype("f4") == positions).all()
    return float(np.finfo("f4" if is_widened and (positions % 1).any() else dtype).eps)


def _first_copies(positions: np.ndarray, copies: int) -> np.ndarray:
    """The points that have fewer than `copies` equal ones before them."""
    order = np.lexsort(positions.T)
    ordered = positions[order]
    is_surplus = (ordered[copies:] == ordered[:-copies]).all(axis=1)
    return np.delete(np.arange(len(order)), order[copies:][is_surplus])


def _check_size(edges: int, cure: str) -> None:
    if edges > MAX_EDGES:
        raise ValueError(
            f"The graph would have {edges:,} edges; the limit is {MAX_EDGES:,}. {cure}"
        )
