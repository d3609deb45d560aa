"""Edges between points that are close, ordered by target. None is a loop."""

import itertools
import math

import numpy as np
from scipy.spatial import KDTree

from keras_gdl.graph.mesh import symmetrized

MAX_EDGES = 2**28

# The share of the radius that a coordinate's rounding may count for. Beyond it, the
# coordinates can't tell a grid's sides from its diagonals.
MOST_SLACK = 1 / 16


class Ball:
    """A radius that includes a point on its border, however the two were rounded."""

    def __init__(self, positions: np.ndarray, radius: float) -> None:
        self._positions, self._error = positions, _relative_error(positions)
        self._most = MOST_SLACK * radius
        self._radius = radius * (1 + max(8 * self._error, 1e-12))
        largest = np.abs(positions).max(axis=0, initial=0).astype(float)
        # No point farther than this is inside.
        slack = np.minimum(self._error * largest, self._most)
        self.reach = self._radius + 2 * math.hypot(*slack)

    def holds(self, pairs: np.ndarray) -> np.ndarray:
        """Whether each pair may have been within the radius before it was rounded."""
        squares = np.zeros(len(pairs))
        for coordinates in self._positions.T:
            a, b = coordinates[pairs.T].astype(float)
            gaps = np.maximum(np.abs(a - b) - self._slack(a) - self._slack(b), 0)
            squares += np.square(gaps / self._radius)
        return squares <= 1

    def _slack(self, coordinates: np.ndarray) -> np.ndarray:
        sizes = np.abs(coordinates)
        slack = self._error * sizes
        # Far beyond that, no slack could mend a grid. And in float64, far round numbers
        # such as a map's half metres only look like float32.
        is_hopeless = slack > self._most * (1 if self._positions.itemsize > 4 else 2)
        slack = np.where(is_hopeless, np.finfo(float).eps * sizes, slack)
        return np.minimum(slack, self._most)


def nearest(positions: np.ndarray, k: int, radius: float) -> np.ndarray:
    """An edge into each point from its `k` nearest others within `radius`."""
    count = len(positions)
    k = min(k, count - 1)
    if k < 1:
        return np.empty((0, 2), np.int64)
    _check_size(count * k, "Lower `k`.")
    ball = Ball(positions, radius) if radius < math.inf else None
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


def within(positions: np.ndarray, radius: float) -> np.ndarray:
    """Edges both ways between all points at most `radius` apart."""
    tree, count = KDTree(positions), len(positions)
    ball = Ball(positions, radius)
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


def _relative_error(positions: np.ndarray) -> float:
    """Whole numbers are exact. Fractions that float32 holds exactly have come from it,
    as those of most files do."""
    if not (positions % 1).any():
        return 0.0
    with np.errstate(over="ignore"):
        is_single = (positions.astype(np.float32) == positions).all()
    return float(np.finfo(np.float32 if is_single else np.float64).eps)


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
