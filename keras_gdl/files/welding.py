"""Finds the vertices among the corners of separate faces."""

import functools

import numpy as np

# As a share of the extent. CAD programs write one corner as 0 here and as 1e-16 there.
_NOISE = 2.0**-40
_ODD = np.uint64(0x9E3779B97F4A7C15)
_CHUNK = 1 << 15


def weld(
    points: np.ndarray, corners: np.ndarray | slice, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct point first stands, and each point's number among those.

    `corners` picks the faces' points. Columns after x, y and z must agree exactly.
    """
    firsts, numbers = _distinct(points)
    vertices = points[firsts].astype(np.float64)
    finite = vertices[np.isfinite(vertices).all(axis=1), :3]
    step = max(np.ptp(axis) for axis in finite.T) * _NOISE if len(finite) else 0
    if not 0 < step < np.inf:
        return firsts, numbers
    vertices[:, :3] = np.rint(vertices[:, :3] / step)
    kept, merged = _distinct(vertices)
    if len(kept) == len(firsts):
        return firsts, numbers
    welded, starts = merged[numbers], np.cumsum(sizes) - sizes

    def is_point(indices: np.ndarray) -> np.ndarray:
        lowest = np.minimum.reduceat(indices[corners], starts)
        return lowest == np.maximum.reduceat(indices[corners], starts)

    if (is_point(welded) != is_point(numbers)).any():  # A whole face is no noise.
        return firsts, numbers
    return firsts[kept], welded


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first stands, and each row's number among those.

    `np.unique(axis=0)` takes ten times as long. Here one sort of integers does the
    work: each has a row's hash in its high bits, and the row's index in its low ones.
    """
    low = np.uint64((1 << len(rows).bit_length()) - 1)
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK)]
    keys = np.arange(len(rows), dtype=np.uint64)
    for chunk in chunks:
        hashes = np.zeros(len(keys[chunk]), np.uint64)
        for column in _bits(rows[chunk]).T:
            hashes ^= column
            hashes ^= hashes >> np.uint64(32)
            hashes *= _ODD
        keys[chunk] |= hashes & ~low
    keys.sort()
    starts = np.flatnonzero(np.append(len(rows) > 0, (keys[1:] ^ keys[:-1]) > low))
    keys &= low
    order = keys.view(np.int64)
    leaders = np.empty(len(rows), np.int64)
    leaders[order] = np.repeat(order[starts], np.diff(starts, append=len(rows)))
    del keys, order
    # The few rows that share a hash with a different one.
    differs = np.zeros(len(rows), bool)
    for chunk in chunks:
        unequal = _bits(rows.take(leaders[chunk], axis=0)) != _bits(rows[chunk])
        differs[chunk] = functools.reduce(np.logical_or, unequal.T)
    others = np.flatnonzero(differs)
    _, first, inverse = np.unique(
        _bits(rows[others]), axis=0, return_index=True, return_inverse=True
    )
    leaders[others] = others[first[inverse.ravel()]]
    firsts = np.flatnonzero(leaders == np.arange(len(rows)))
    numbers = np.empty(len(rows), np.int64)
    numbers[firsts] = np.arange(len(firsts))
    return firsts, numbers[leaders]


def _bits(rows: np.ndarray) -> np.ndarray:
    return (rows + 0).view(f"u{rows.itemsize}")  # The sum turns -0 into 0.
