"""The cotangent weights of a point cloud, from each point's Voronoi cell.

A point's neighbours are laid on its tangent plane, at their true distances. An edge's
weight is the length of the side that the two cells share, over the edge's own length.
Where the nearest points don't surround a point, `uneven_clouds` looks further.

robust-laplacian has such a function too. On random points of a sphere its eigenvalues
are 5% low, on a grid its area is a third too large, and both change with a translation.
"""

import numpy as np
from scipy import sparse, spatial

from keras_gdl.spectra import cells, uneven_clouds
from keras_gdl.spectra.uneven_clouds import NEIGHBOURS, POINTS_AT_ONCE

# A cell's corner beyond this share of the farthest neighbour's distance is off the
# surface's border.
_REACH = 0.6


def cloud_weights(points: np.ndarray) -> sparse.csr_array:
    """Symmetric and positive, for at least three distinct points.

    Each holds an edge's weight, and as its imaginary part a quarter of the weight times
    the squared length: a cell is a fan of triangles of those areas.
    """
    count, tree = len(points), spatial.KDTree(points)
    ranks = [*range(2, min(NEIGHBOURS + 1, count) + 1)]
    distances, neighbours = tree.query(points, ranks)
    radii, weights = distances[:, -1], np.empty(neighbours.shape)
    is_open, normals = np.empty(count, bool), np.empty((count, 3))
    for start in range(0, count, POINTS_AT_ONCE):
        rows = slice(start, start + POINTS_AT_ONCE)
        offsets = points[neighbours[rows]] - points[rows, None]
        lengths = distances[rows] / radii[rows, None]
        variances, axes = cells.planes(offsets)
        normals[rows] = uneven_clouds.normals_of(variances, axes)
        weights[rows], is_open[rows] = _sides(offsets @ axes[..., 1:], lengths)
    # An outlier has neighbours, but is far out of their own reach.
    weights[distances >= 2 * radii[neighbours]] = 0
    wider = uneven_clouds.wider_cells(tree, neighbours, radii, normals, is_open)
    # So are scattered ones, which reach each other but hover over the dense points.
    is_stray = radii > 3 * np.median(radii[neighbours], axis=1)
    is_stray[wider.points] = False
    below = neighbours[is_stray]
    heights = ((points[is_stray, None] - points[below]) * normals[below]).sum(axis=2)
    is_stray[is_stray] = np.median(np.abs(heights) / distances[is_stray], axis=1) > 0.4
    weights[is_stray[:, None] | is_stray[neighbours]] = weights[wider.points] = 0
    kept = np.nonzero(weights > 0)
    own = kept[0], neighbours[kept], weights[kept], distances[kept]
    first, second, sides, lengths = map(
        np.concatenate, zip(own, wider[1:], strict=True)
    )
    entries = sides * (1 + 0.25j * lengths**2), (first, second)
    matrix = sparse.csr_array(entries, shape=(count, count))
    return (matrix + matrix.T) / 2


def _sides(flat: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights towards `[n, k, 2]` places, and whether each cell meets a border."""
    angles = np.arctan2(flat[..., 0], flat[..., 1])
    ends = cells.side_ends(
        lengths[..., None] * np.stack([np.cos(angles), np.sin(angles)], 2)
    )
    # At the border, a side stops at its edge.
    are_inside = [lengths * np.hypot(end, 0.5) < _REACH for end in ends]
    near, far = (np.where(*pair, 0) for pair in zip(are_inside, ends, strict=True))
    is_side = ends[0] < ends[1]
    is_cut = is_side & ~(are_inside[0] & are_inside[1])
    return np.where(is_side, far - near, 0), is_cut.any(axis=1)
