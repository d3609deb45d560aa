"""The cells of points whose nearest neighbours don't show the surface around them.

On a scan line those all lie on the line, and beside a dense patch they all lie in the
patch. Such a point takes its plane and its reach from a thinned copy of the cloud, in
which it does lie amid a surface. Its cell is then cut down among all the points: the
one nearest to a corner is a neighbour, until no corner has a nearer one than the cell's
own.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import spatial

from keras_gdl.spectra import cells

NEIGHBOURS = 30
# The arrays of all pairs of neighbours then stay in the cache.
POINTS_AT_ONCE = 128

# Points lie on a line if their second variance is a smaller share of their first.
_THIN = 0.05
# They lie on a plane if the third is a smaller share of the second.
_FLAT = 0.25
_MOST_SIDES, _ROUNDS = 12, 5


class Cells(NamedTuple):
    points: np.ndarray  # Those that have a cell here.
    # For each side: its point, its neighbour, its weight and its edge's length.
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray


def normals_of(variances: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Of `cells.planes`. Zeros where the points lie on a line, or on no plane."""
    least, middle, most = variances.T
    return axes[..., 0] * ((least < _FLAT * middle) & (middle > _THIN * most))[:, None]


def wider_cells(
    tree: spatial.KDTree,
    neighbours: np.ndarray,
    radii: np.ndarray,
    normals: np.ndarray,
    is_open: np.ndarray,
) -> Cells:
    """`neighbours` lie within `radii`, and leave some points' cells open."""
    points, opened = tree.data, np.flatnonzero(is_open)
    axes, reaches = _planes_and_reaches(points, opened, neighbours, radii)
    if reaches.any():
        # The other side of a gap reaches as far, or the gap would be half closed.
        wide = np.flatnonzero(reaches)
        gaps, nearest = spatial.KDTree(points[opened[wide]]).query(
            points[opened], [1, 2, 4, 8]
        )
        nearest = wide[np.minimum(nearest, len(wide) - 1)]
        offers = np.where(gaps < reaches[nearest], reaches[nearest], 0)
        donors = nearest[np.arange(len(opened)), offers.argmax(axis=1)]
        axes = np.where(reaches[:, None, None] > 0, axes, axes[donors])
        reaches = np.where(reaches > 0, reaches, offers.max(axis=1))
    chosen, axes, reaches = (x[reaches > 0] for x in (opened, axes, reaches))
    sides = _cut_all(tree, chosen, neighbours, axes, reaches)
    # So does a line that a farther one has found.
    needed = np.zeros(len(points))
    np.maximum.at(needed, sides[1], sides[3])
    again = np.flatnonzero(needed[chosen] > reaches)
    own = chosen[again]
    anew = _cut_all(tree, own, neighbours, axes[again], 1.1 * needed[own])
    stays = ~np.isin(sides[0], own)
    first, second, weights, lengths = (
        np.concatenate([old[stays], new]) for old, new in zip(sides, anew, strict=True)
    )
    # A cell that meets a surface head-on, from afar, is that of a wire above it.
    heights = np.abs(((points[first] - points[second]) * normals[second]).sum(axis=1))
    is_apart = heights > np.maximum(0.7 * lengths, radii[second])
    areas = weights * lengths**2
    excess = np.bincount(first, areas * (is_apart - 0.2), len(points))
    kept = excess[first] < 0
    sides = [x[kept] for x in (first, second, weights, lengths)]
    return Cells(np.unique(first[kept]), *sides)


def _planes_and_reaches(
    points: np.ndarray, opened: np.ndarray, neighbours: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`[n, 3, 2]` axes, and how far a corner may lie. That is 0 at a plain border, for
    an outlier, and on a wire."""
    offsets = points[neighbours[opened]] - points[opened, None]
    variances, directions = cells.planes(offsets)
    nearby, near_directions = cells.planes(offsets[:, :6])
    is_thin = variances[:, 1] < _THIN * variances[:, 2]
    is_line = is_thin | (nearby[:, 1] < _THIN * nearby[:, 2])
    lines = np.where(is_thin[:, None], directions[..., 2], near_directions[..., 2])
    last = radii[opened]
    is_sparse = last > 2 * np.median(radii[neighbours[opened]], axis=1)
    # An outlier is sparse too, but next to no point has it for a neighbour.
    is_sparse &= np.bincount(neighbours.ravel(), minlength=len(points))[opened] > 3
    least = np.where(is_line, last, 2 * last)

    axes, reaches = np.zeros((len(opened), 3, 2)), np.zeros(len(opened))
    rows, thinned = np.flatnonzero(is_line | is_sparse), points
    side = last[rows].min(initial=np.inf) / NEIGHBOURS
    while len(rows) and len(thinned) > NEIGHBOURS:
        distances, found = spatial.KDTree(thinned).query(
            points[opened[rows]], NEIGHBOURS + 1
        )
        offsets, radius = thinned[found] - points[opened[rows], None], distances[:, -1]
        variances, directions = cells.planes(offsets)
        along = np.abs(offsets @ lines[rows, :, None])[..., 0]
        is_across = (along < 0.3 * distances) & (distances > 0.2 * radius[:, None])
        sees_enough = (is_across.any(axis=1) | ~is_line[rows]) & (radius >= least[rows])
        # A line that ends long before anything else begins is a wire.
        has_ended = radius > 4 * last[rows]
        is_flat = variances[:, 0] < _FLAT * variances[:, 1]
        is_found = sees_enough & is_flat & ~has_ended
        axes[rows[is_found]] = directions[is_found, :, 1:]
        reaches[rows[is_found]] = 1.5 * radius[is_found]
        last[rows] = radius
        rows = rows[
            ~(has_ended | is_found | (sees_enough & (radius > 4 * least[rows])))
        ]
        side *= 2
        voxels = np.floor(thinned / side)
        thinned = thinned[np.unique(voxels, axis=0, return_index=True)[1]]
    return axes, reaches


def _cut_all(
    tree: spatial.KDTree,
    chosen: np.ndarray,
    neighbours: np.ndarray,
    axes: np.ndarray,
    reaches: np.ndarray,
) -> list[np.ndarray]:
    parts: list[Any] = [(chosen[:0], chosen[:0], reaches[:0], reaches[:0])]
    for start in range(0, len(chosen), POINTS_AT_ONCE):
        rows = slice(start, start + POINTS_AT_ONCE)
        own = chosen[rows]
        parts.append(_cut(tree, own, neighbours[own], axes[rows], reaches[rows]))
    return [*map(np.concatenate, zip(*parts, strict=True))]


def _cut(
    tree: spatial.KDTree,
    own: np.ndarray,
    neighbours: np.ndarray,
    axes: np.ndarray,
    reaches: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The sides of these points' cells. Lengths on a plane are shares of the reach."""
    centres, scaled = tree.data[own, None], axes * reaches[:, None, None]

    def nearest_to(places: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        """Two for each place. The cell's own point stands in for unwanted ones."""
        places = places / np.maximum(np.linalg.norm(places, axis=2, keepdims=True), 1)
        places = centres + places @ scaled.swapaxes(1, 2)
        found = np.tile(own[:, None, None], (1, places.shape[1], 2))
        found[is_wanted] = tree.query(places[is_wanted], 2)[1]
        return found.reshape(len(own), -1)

    turns = np.arange(8) * np.pi / 4
    rim = np.tile(np.stack([np.cos(turns), np.sin(turns)], 1), (len(own), 1, 1))
    ring = nearest_to(rim, np.ones(rim.shape[:2], bool))
    found = np.hstack([neighbours[:, :_MOST_SIDES], ring])
    found, flat, ends = _sides(tree.data, own, found, axes, reaches)
    rows = np.arange(len(own))
    for _ in range(_ROUNDS):
        is_wanted = (ends[0] < ends[1]) & np.isin(np.arange(len(own)), rows)[:, None]
        more = nearest_to(_corners(flat, ends)[1], is_wanted)[rows]
        before, more = found[rows], np.hstack([found[rows], more])
        found[rows], flat[rows], (ends[0][rows], ends[1][rows]) = _sides(
            tree.data, own[rows], more, axes[rows], reaches[rows]
        )
        is_new = (found[rows][..., None] != before[:, None]).all(axis=2)
        rows = rows[(is_new & (ends[0] < ends[1])[rows]).any(axis=1)]

    around = (
        (tree.data[np.hstack([found, ring])] - centres) @ axes / reaches[:, None, None]
    )
    around = np.pad(around, [(0, 0), (0, 1), (0, 0)])
    # At the border, a side stops at its edge.
    near, far = (
        np.where((np.linalg.norm(c, axis=2) < 1) & _is_amid(c, around), end, 0)
        for c, end in zip(_corners(flat, ends), ends, strict=True)
    )
    weights, lengths = far - near, np.linalg.norm(flat, axis=2)
    kept = np.nonzero((ends[0] < ends[1]) & (weights > 0) & (lengths < 2))
    return own[kept[0]], found[kept], weights[kept], lengths[kept] * reaches[kept[0]]


def _sides(
    points: np.ndarray,
    own: np.ndarray,
    found: np.ndarray,
    axes: np.ndarray,
    reaches: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Of the points `found`, those with a side: their places, and the sides' ends."""
    found = np.sort(found, axis=1)
    flat = (points[found] - points[own, None]) @ axes / reaches[:, None, None]
    is_void = (np.diff(found, axis=1, prepend=-1) == 0) | ~flat.any(axis=2)
    # Repeats go far out, each in a direction of its own.
    turns = np.arange(found.shape[1]) * 2.4
    far = 1e3 * np.stack([np.cos(turns), np.sin(turns)], 1)
    flat = np.where(is_void[..., None], far, flat)
    low, high = cells.side_ends(flat)
    ranks = np.where(low < high, np.square(flat).sum(axis=2), np.inf)
    rows = np.arange(len(own))[:, None], np.argsort(ranks, axis=1)[:, :_MOST_SIDES]
    ends = [np.nan_to_num(end[rows]).clip(-1e9, 1e9) for end in (low, high)]
    return found[rows], flat[rows], ends


def _corners(flat: np.ndarray, ends: list[np.ndarray]) -> list[np.ndarray]:
    return [flat / 2 + end[..., None] * cells.turned(flat) for end in ends]


def _is_amid(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether each of `[n, m, 2]` corners lies in the hull of `[n, k, 2]` points."""
    offsets = points[:, None] - corners[:, :, None]
    angles = np.sort(np.arctan2(offsets[..., 0], offsets[..., 1]), axis=2)
    gaps = np.diff(angles, axis=2, append=angles[..., :1] + 2 * np.pi)
    return gaps.max(axis=2) < np.pi
