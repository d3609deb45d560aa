"""The Laplace-Beltrami operator of a mesh or a cloud, as a stiffness matrix and areas.

robust-laplacian builds a mesh's. It gets clean faces, because it would count a repeated
one twice, and make up an area where there is none.
"""

from typing import NamedTuple

import numpy as np
import robust_laplacian
from scipy import sparse, spatial
from scipy.sparse import csgraph

from keras_gdl.files.polygons import triangulate
from keras_gdl.graph.cloud_weights import cloud_weights
from keras_gdl.graph.graph import Graph, check_graph
from keras_gdl.graph.laplacian import laplacian

# Points count as one if they are closer than this share of their eighth neighbour.
_SAME_POINT = 1e-4
# A triangle whose area is a smaller share of its longest side's square is a line.
_FLAT = 1e-12


class Surface(NamedTuple):
    stiffness: sparse.csr_array
    areas: np.ndarray  # In the square of `unit`.
    unit: float
    rows: np.ndarray  # Each node's row of those two, or -1 if it is on no surface.


def surface_of(graph: Graph) -> Surface:
    positions = check_graph(graph).positions
    if positions is None or positions.shape[1] not in (2, 3):
        raise ValueError(
            "A surface needs `positions` of shape [num_nodes, 3] or [num_nodes, 2]. "
            f"Received: {None if positions is None else positions.shape}."
        )
    points = np.pad(positions.astype(np.float64), [(0, 0), (0, 3 - positions.shape[1])])
    if graph.faces is None or not len(graph.faces):
        return _of_cloud(points)
    sizes = np.full(len(graph.faces), graph.faces.shape[1])
    return _of_mesh(points, triangulate(points, graph.faces.ravel(), sizes, True)[0])


def _of_mesh(points: np.ndarray, faces: np.ndarray) -> Surface:
    faces = np.sort(faces, axis=1)
    faces = _distinct_rows(faces[np.diff(faces).all(axis=1)])[0]
    faces = faces[_in_parts_with_area(points, faces)]
    if not len(faces):
        raise ValueError(
            "The mesh has no area: each of its faces is a line or a point."
        )
    is_used = np.bincount(faces.ravel(), minlength=len(points)) > 0
    rows = _renumbered(is_used)
    points, unit = _of_unit_size(points[is_used])
    stiffness, mass = robust_laplacian.mesh_laplacian(points, rows[faces])
    return Surface(sparse.csr_array(stiffness), mass.diagonal(), unit, rows)


def _in_parts_with_area(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Marks their faces. A flat face among others stays, as it holds them together."""
    sides = points[faces[:, 1:]] - points[faces[:, :1]]
    sides /= np.abs(sides).max(axis=(1, 2), keepdims=True, initial=1e-300)
    has_area = np.abs(np.cross(sides[:, 0], sides[:, 1])).max(axis=1) > _FLAT
    parts = _components(faces[:, 0].repeat(2), faces[:, 1:].ravel(), len(points))
    return np.isin(parts[faces[:, 0]], parts[faces[has_area, 0]])


def _of_cloud(points: np.ndarray) -> Surface:
    no_surface = ValueError(
        f"The {len(points)} points span no surface: they are too few, or lie on lines. "
        "For a curve, use `spectrum` on a graph of nearest neighbours."
    )
    points, rows = _distinct_rows(points)
    if len(points) < 3:
        raise no_surface
    points, unit = _of_unit_size(points)
    distances, nearest = spatial.KDTree(points).query(points, min(9, len(points)))
    close = np.nonzero(distances < _SAME_POINT * distances[:, -1:])
    groups = _components(close[0], nearest[close], len(points))
    points = points[np.unique(groups, return_index=True)[1]]
    if len(points) < 3 or not (weights := cloud_weights(points)).nnz:
        raise no_surface
    # A cell is a fan of triangles, each with a side as base and half an edge as height.
    links = weights.tocoo()
    squares = np.square(points[links.row] - points[links.col]).sum(axis=1)
    areas = np.bincount(links.row, links.data * squares / 4, len(points))
    is_used = areas > 0
    stiffness = laplacian(weights[is_used][:, is_used], None)
    return Surface(stiffness, areas[is_used], unit, _renumbered(is_used)[groups[rows]])


def _of_unit_size(points: np.ndarray) -> tuple[np.ndarray, float]:
    unit = np.ptp(points, axis=0).max()
    return (points - points.min(axis=0)) / unit, unit


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with `axis=0` and `return_inverse`, which is slow."""
    order = np.lexsort(rows.T[::-1])
    is_new = np.ones(len(rows), bool)
    is_new[1:] = np.diff(rows[order], axis=0).any(axis=1)
    return rows[order[is_new]], (np.cumsum(is_new) - 1)[np.argsort(order)]


def _components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]


def _renumbered(is_used: np.ndarray) -> np.ndarray:
    return np.where(is_used, np.cumsum(is_used) - 1, -1)
