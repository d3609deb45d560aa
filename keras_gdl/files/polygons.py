"""Splits polygons into triangles that cover them, and nothing else."""

import mapbox_earcut
import numpy as np

from keras_gdl.files.contents import ranges

# Clipping ears takes more than linear time.
MAX_CONCAVE_CORNERS = 20_000
_CHUNK = 1 << 15  # Corners at a time.


def triangulate(
    positions: np.ndarray, corners: np.ndarray, sizes: np.ndarray, in_order: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`[F, 3]` triangles, and `[E, 2]` sides that may be in none of them.

    Users' labels refer to the triangles' order, so it is fixed. Unless `in_order`, the
    file's triangles come first, then the first halves of its quads, their second
    halves, and the other polygons.
    """
    if (sizes == 3).all():
        return corners.reshape(-1, 3), np.empty((0, 2), np.int64)
    starts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    places, quad_step = np.cumsum(counts) - counts, 1
    if not in_order:
        is_triangle, is_quad, is_larger = sizes == 3, sizes == 4, sizes > 4
        first_quad, quad_step = int(is_triangle.sum()), int(is_quad.sum())
        places[is_triangle] = np.arange(first_quad)
        places[is_quad] = first_quad + np.arange(quad_step)
        larger = counts[is_larger]
        places[is_larger] = first_quad + 2 * quad_step + np.cumsum(larger) - larger
    triangles = np.empty((counts.sum(), 3), np.int64)
    sides = [corners[ranges(starts[sizes == 2], sizes[sizes == 2])].reshape(-1, 2)]
    axes = np.zeros((3, len(positions)))
    axes[: positions.shape[1]] = positions.T[:3]
    order = np.argsort(sizes, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        size = int(sizes[group[0]])
        if size < 3:
            continue
        offsets = np.arange(size - 2)[:, None] * (quad_step if size == 4 else 1)
        for chunk in np.array_split(
            group, min(len(group), len(group) * size // _CHUNK + 1)
        ):
            polygons = corners[starts[chunk] + np.arange(size)[:, None]]
            triangles[places[chunk] + offsets] = _split(axes, polygons, sides)
    if len(sides) > 1:
        triangles = triangles[triangles[:, 0] >= 0]
    return triangles, np.concatenate(sides)


def _split(
    axes: np.ndarray, polygons: np.ndarray, sides: list[np.ndarray]
) -> np.ndarray:
    """`[size, P]` corners to `[size - 2, P, 3]` triangles. Those not needed are -1."""
    size, triangles = len(polygons), _fans(polygons)
    if size == 3:
        return triangles
    left = np.flatnonzero(_folds(axes.take(polygons, axis=1)))
    # Most small concave polygons are a fan around another of their corners.
    for apex in range(1, size if size <= 8 else 0):
        if len(left):
            turned = np.roll(polygons[:, left], -apex, axis=0)
            fits = _is_fan(axes.take(turned, axis=1))
            triangles[:, left[fits]] = _fans(turned[:, fits])
            left = left[~fits]
    # A quad that is no fan crosses itself, and has no better split.
    if size > 4 and len(left):
        polygons = polygons[:, left]
        triangles[:, left] = _ears(axes.take(polygons, axis=1), polygons)
        # Corners in a straight line can be passed over.
        sides.append(
            np.stack([polygons, np.roll(polygons, 1, axis=0)], -1).reshape(-1, 2)
        )
    return triangles


def _fans(polygons: np.ndarray) -> np.ndarray:
    apexes = np.broadcast_to(polygons[0], polygons[2:].shape)
    triangles = np.stack([apexes, polygons[1:-1], polygons[2:]], axis=-1)
    if len(polygons) == 4:
        triangles[1] = np.roll(triangles[1], -1, axis=-1)
    return triangles


def _fan_normals(points: np.ndarray) -> np.ndarray:
    """`[3, size, P]` to `[3, size - 2, P]`, at a scale that can't overflow."""
    spokes = points[:, 1:] - points[:, :1]
    spokes /= np.abs(spokes).max(axis=(0, 1), initial=1e-300)
    (x, y, z), (u, v, w) = spokes[:, :-1], spokes[:, 1:]
    return np.stack([y * w - z * v, z * u - x * w, x * v - y * u])


def _folds(points: np.ndarray) -> np.ndarray:
    """Whether a triangle around the first corner faces backwards.

    One that leans more to the side than back is part of a warp, not of a notch.
    """
    normals = _fan_normals(points)
    whole = normals.sum(axis=1, keepdims=True)
    shares, area = (normals * whole).sum(axis=0), (whole**2).sum(axis=0)
    is_back = (shares < -1e-9 * area) & (
        2 * shares**2 > area * (normals**2).sum(axis=0)
    )
    return is_back.any(axis=0)


def _is_fan(points: np.ndarray) -> np.ndarray:
    """Whether all triangles around the first corner face as the polygon does."""
    normals = _fan_normals(points)
    shares = (normals * normals.sum(axis=1, keepdims=True)).sum(axis=0)
    return (shares > 1e-9 * shares.sum(axis=0)).all(axis=0)


def _ears(points: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    size, count = polygons.shape
    if size > MAX_CONCAVE_CORNERS:
        raise ValueError(
            f"it has a concave face of {size:,} corners, and the limit is "
            f"{MAX_CONCAVE_CORNERS:,}. Export it as triangles"
        )
    # Seen along the largest axis of its normal, from the side that makes it
    # counter-clockwise. Earcut's triangles are that too.
    normals, each = _fan_normals(points).sum(axis=1), np.arange(count)
    axis = np.abs(normals).argmax(axis=0)
    points = points - points[:, :1]
    points /= np.abs(points).max(axis=(0, 1))
    flat = np.stack([points[(axis + n) % 3, :, each] for n in (1, 2)], axis=-1)
    flat[..., 0] *= np.sign(normals[axis, each])[:, None]
    ends = np.array([size], np.uint32)
    picks = np.full((count, 3 * (size - 2)), -1)
    for row, ring in zip(picks, np.ascontiguousarray(flat), strict=True):
        ears = mapbox_earcut.triangulate_float64(ring, ends)[: len(row)]
        row[: len(ears)] = ears
    triangles = np.where(picks < 0, -1, np.take_along_axis(polygons.T, picks, axis=1))
    return triangles.reshape(count, size - 2, 3).swapaxes(0, 1)
