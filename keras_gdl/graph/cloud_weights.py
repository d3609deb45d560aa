"""The cotangent weights of a point cloud, from each point's Voronoi cell.

A point's neighbours are laid on its tangent plane, at their true distances. An edge's
weight is the length of the side that the two cells share, over the edge's own length.

robust-laplacian has such a function too. On random points of a sphere its eigenvalues
are 5% low, on a grid its area is a third too large, and both change with a translation.
"""

import numpy as np
from scipy import sparse, spatial

_NEIGHBOURS = 30
# A cell's corner beyond this share of the farthest neighbour's distance is off the
# surface's border.
_REACH = 0.6
# The arrays of all pairs of neighbours then stay in the cache.
_POINTS_AT_ONCE = 128


def cloud_weights(points: np.ndarray) -> sparse.csr_array:
    """Symmetric and positive, for at least three distinct points."""
    count = len(points)
    ranks = [*range(2, min(_NEIGHBOURS + 1, count) + 1)]
    distances, neighbours = spatial.KDTree(points).query(points, ranks)
    radii, weights = distances[:, -1:], np.empty(neighbours.shape)
    for start in range(0, count, _POINTS_AT_ONCE):
        rows = slice(start, start + _POINTS_AT_ONCE)
        offsets = points[neighbours[rows]] - points[rows, None]
        weights[rows] = _sides(_angles(offsets), distances[rows] / radii[rows])
    # An outlier has neighbours, but is far out of their own reach.
    kept = np.nonzero((weights > 0) & (distances < 2 * radii[neighbours, 0]))
    entries = weights[kept], (kept[0], neighbours[kept])
    matrix = sparse.csr_array(entries, shape=(count, count))
    return (matrix + matrix.T) / 2


def _angles(offsets: np.ndarray) -> np.ndarray:
    """The directions of `[n, k, 3]` offsets, in the plane that fits them best."""
    spread = offsets - offsets.sum(axis=1, keepdims=True) / (offsets.shape[1] + 1)
    axes = np.linalg.eigh(spread.swapaxes(1, 2) @ spread)[1]
    flat = offsets @ axes[..., 1:]
    return np.arctan2(flat[..., 0], flat[..., 1])


def _sides(angles: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The side of the origin's cell towards each neighbour, over its distance.

    The side towards `p` lies on the line `p / 2 + t p⊥`. Each other neighbour `q` ends
    it, from the left or the right, at `t = (q - p) · q / (2 p⊥ · q)`.
    """
    x, y = lengths * np.cos(angles), lengths * np.sin(angles)
    others = np.stack([x, y], axis=1)
    along = lengths[:, None] ** 2 - others.swapaxes(1, 2) @ others
    across = 2 * np.stack([-y, x], axis=2) @ others
    itself = np.arange(lengths.shape[1])
    along[:, itself, itself], across[:, itself, itself] = 1, 0
    with np.errstate(divide="ignore", invalid="ignore"):
        ends, is_right = along / across, np.signbit(across)
    high = np.where(is_right, np.inf, ends).min(axis=2)
    low = np.where(is_right, ends, -np.inf).max(axis=2)
    # At the border, a side stops at its edge.
    near, far = (
        np.where(lengths * np.hypot(end, 0.5) < _REACH, end, 0) for end in (low, high)
    )
    return np.where(low < high, far - near, 0)
