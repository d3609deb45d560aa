"""Which arrays float32 can't hold.

It keeps seven digits, so at a map coordinate of 5,400,000 it has steps of 0.5. What a
model reads are differences, so the rounding is measured against those.
"""

from typing import Any, NamedTuple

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


class _Measures(NamedTuple):
    """For each graph. They are medians, so a stray point at the origin changes none."""

    size: np.ndarray  # The distance from the origin,
    near: np.ndarray  # and that up to which it would count as near.
    error: np.ndarray  # Of float32.
    spacing: np.ndarray  # Between neighbours.

    def are_lost(self, error: np.ndarray) -> np.ndarray:
        is_beyond = (self.size > _LIMITS.max) | (
            self.spacing < _LIMITS.tiny / _LIMITS.eps
        )
        return is_beyond | (error > _TOLERATED_LOSS * self.spacing)


def are_far(positions: np.ndarray, *batch: Any) -> np.ndarray:
    """For each graph, whether float64 serves its positions better.

    `batch` is the graphs' sizes, their joined edges, and their numbers of edges.
    Without it, the positions are one cloud.
    """
    found = _measured(positions, *batch)
    return (found.size > found.near) | found.are_lost(found.size * _LIMITS.eps / 2)


def are_distorted(positions: np.ndarray, *batch: Any) -> np.ndarray:
    """Likewise, whether float32 would move a graph's points against each other."""
    found = _measured(positions, *batch)
    return found.are_lost(found.error)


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


def _measured(positions: np.ndarray, *batch: Any) -> _Measures:
    sizes, edges, edge_counts = batch or ([len(positions)], np.empty((0, 2), int), [0])

    def probes(counts: Any) -> np.ndarray:
        """`[G, _PROBES]` rows, spread over each graph's."""
        counts = np.reshape(counts, (-1, 1))
        return np.cumsum(counts, 0) - counts + np.arange(_PROBES) * counts // _PROBES

    def median(values: np.ndarray) -> np.ndarray:
        return np.sort(values, axis=1)[:, _PROBES // 2]

    def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        lengths = np.abs(a - b).max(axis=0)
        return np.where(lengths > 0, lengths, np.inf)

    def columns(rows: np.ndarray) -> np.ndarray:
        """The axes come first."""
        found = positions.take(rows, axis=0, mode="clip")
        return np.ascontiguousarray(np.moveaxis(found, -1, 0))

    if positions.itemsize <= 4 or not positions.size:
        return _Measures(*np.tile([[0], [np.inf], [0], [np.inf]], len(sizes)))
    sizes = np.asarray(sizes)
    points = columns(probes(sizes)) * (sizes > 0)[:, None]
    with np.errstate(over="ignore"):
        error = median(np.abs(points - points.astype(np.float32)).max(axis=0))
    apart = median(distances(points[..., None], points[:, :, None]).min(axis=2))
    # As on a surface, all points lie closer together than a few by the root.
    spacing = apart * np.sqrt(_PROBES / np.maximum(sizes, _PROBES))
    if len(edges):
        ends = edges.take(probes(edge_counts), axis=0, mode="clip")
        lengths = median(distances(columns(ends[..., 0]), columns(ends[..., 1])))
        spacing = np.where(edge_counts, np.minimum(spacing, lengths), spacing)
    # A handful of points may lie close together by chance.
    diameters = np.ptp(points, axis=2).max(axis=0) * (sizes > _PROBES)
    near = _FAR_FOR_DIAMETER * np.where(diameters > 0, diameters, np.inf)
    near = np.minimum(near, _FAR_FOR_DISTANCE * apart)
    return _Measures(median(np.abs(points).max(axis=0)), near, error, spacing)
