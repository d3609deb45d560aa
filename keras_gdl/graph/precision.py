"""Which arrays float32 can't hold.

It keeps seven digits, so at a map coordinate of 5,400,000 it has steps of 0.5. What a
model reads are differences, so the rounding is measured against those.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

# The share of a length, or of a range of values, that rounding may never take.
_TOLERATED_LOSS = 1e-3
# Positions would keep more digits if they were centred where they lie so many diameters
# from the origin, or so many times as far from it as a few of them lie from each other.
_FAR_FOR_DIAMETER, _FAR_FOR_DISTANCE = 16, 256
# Smaller values keep two decimals, and aren't inspected.
_LARGE = 2.0**16
# How many of a graph's points and edges are measured, and of another array's rows.
_PROBES, _MOST_ROWS = 16, 2**16
_LIMITS = np.finfo(np.float32)

Geometry = tuple[Any, np.ndarray | None]  # Positions, and edges if any.


def are_far(graphs: Sequence[Geometry]) -> np.ndarray:
    """For each graph, whether float64 serves its positions better."""
    size, _, near, spacing = _measured(graphs)
    return (size > near) | _is_lost(size * _LIMITS.eps / 2, spacing, size)


def are_distorted(graphs: Sequence[Geometry]) -> np.ndarray:
    """For each graph, whether float32 would move its points against each other."""
    size, error, _, spacing = _measured(graphs)
    return _is_lost(error, spacing, size)


def is_flattened(rows: np.ndarray) -> bool:
    """Whether float32 would take from the differences in a column, as from times."""
    if rows.dtype.kind != "f" or rows.itemsize <= 4 or not rows.size:
        return False
    rows = rows[:: -(-len(rows) // _MOST_ROWS)] if rows.ndim else rows[None]
    if not has_large_values(rows):
        return False
    exact = np.where(np.abs(rows) <= _LIMITS.max, rows, np.nan)
    spread = np.fmax.reduce(exact) - np.fmin.reduce(exact)
    error = np.fmax.reduce(np.abs(exact - exact.astype(np.float32)))
    return bool(np.any((spread > 0) & (error > _TOLERATED_LOSS * spread)))


def has_large_values(values: np.ndarray) -> bool:
    return not -_LARGE < values.min(initial=0) <= values.max(initial=0) < _LARGE


def _is_lost(error: np.ndarray, spacing: np.ndarray, size: np.ndarray) -> np.ndarray:
    is_beyond = (size > _LIMITS.max) | (spacing < _LIMITS.tiny / _LIMITS.eps)
    return is_beyond | (error > _TOLERATED_LOSS * spacing)


def _measured(graphs: Sequence[Geometry]) -> np.ndarray:
    """For each graph: the probes' distance from the origin, float32's error in them,
    the distance up to which they would count as near, and that between neighbours.

    These are medians, so a stray point at the origin changes nothing.
    """
    result = np.tile([[0], [0], [np.inf], [np.inf]], len(graphs))
    chosen = [n for n, (p, _) in enumerate(graphs) if p.itemsize > 4 and p.size]
    for axes in {graphs[n][0].shape[1] for n in chosen}:
        alike = [n for n in chosen if graphs[n][0].shape[1] == axes]
        for start in range(0, len(alike), 1024):
            part = alike[start : start + 1024]
            result[:, part] = _measured_together([graphs[n] for n in part])
    return result


def _measured_together(graphs: Sequence[Geometry]) -> list[np.ndarray]:
    def probes(rows: np.ndarray) -> np.ndarray:
        return rows[np.arange(_PROBES) * len(rows) // _PROBES]

    def median(values: np.ndarray) -> np.ndarray:
        return np.sort(values, axis=1)[:, _PROBES // 2]

    def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        lengths = np.abs(a - b).max(axis=0)
        return np.where(lengths > 0, lengths, np.inf)

    no_edges = np.zeros((1, 2), np.int64)
    # The axes come first, and then the graphs.
    points = np.stack([probes(p).T for p, _ in graphs], axis=1)
    links = [p[probes(no_edges if e is None or not len(e) else e)] for p, e in graphs]
    ends = np.stack(links).transpose(2, 3, 0, 1)
    with np.errstate(over="ignore"):
        error = median(np.abs(points - points.astype(np.float32)).max(axis=0))
    apart = median(distances(points[..., None], points[:, :, None]).min(axis=2))
    # As on a surface, all points lie closer together than a few by the root.
    counts = np.array([max(len(p), _PROBES) for p, _ in graphs])
    spacing = np.minimum(apart * np.sqrt(_PROBES / counts), median(distances(*ends)))
    # A handful of points may lie close together by chance.
    diameters = np.where(counts > _PROBES, np.ptp(points, axis=2).max(axis=0), 0)
    near = _FAR_FOR_DIAMETER * np.where(diameters > 0, diameters, np.inf)
    near = np.minimum(near, _FAR_FOR_DISTANCE * apart)
    return [median(np.abs(points).max(axis=0)), error, near, spacing]
