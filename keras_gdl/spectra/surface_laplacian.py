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
from keras_gdl.graph.graph import Graph, check_graph
from keras_gdl.graph.laplacian import laplacian
from keras_gdl.spectra.cloud_weights import cloud_weights
from keras_gdl.spectra.uneven_clouds import NEIGHBOURS

# Points count as one if they are closer than this share of their eighth neighbour, or
# on a mesh of their shortest edge.
_SAME_POINT = 1e-4
# So do those of a clump that is so many times as far from all others as it is wide.
_CLUMP = 5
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
    leaders = _welded(points, _distinct_faces(faces))
    faces = _distinct_faces(leaders[faces])
    faces = faces[_in_parts_with_area(points, faces)]
    if not len(faces):
        raise ValueError(
            "The mesh has no area: each of its faces is a line or a point."
        )
    is_used = np.bincount(faces.ravel(), minlength=len(points)) > 0
    rows, points = _renumbered(is_used), points[is_used]
    faces = rows[faces]
    # robust-laplacian lengthens all edges by a share of the mean one, to mend slivers.
    # So each part gets a unit of its own, and the share is taken of the usual edge.
    parts = _parts(faces, len(points))
    sides = np.linalg.norm(points[faces] - points[np.roll(faces, 1, 1)], axis=2).max(1)
    units = medians(sides, parts[faces[:, 0]])
    sides /= units[parts[faces[:, 0]]]
    corners = points[np.unique(parts, return_index=True)[1]]
    points = (points - corners[parts]) / units[parts, None]
    stiffness, mass = robust_laplacian.mesh_laplacian(
        points, faces, 1e-5 / sides.mean()
    )
    unit = units.max()
    areas = mass.diagonal() * (units[parts] / unit) ** 2
    return Surface(sparse.csr_array(stiffness), areas, unit, rows[leaders])


def medians(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Of each group. They are numbered without gaps."""
    sizes = np.bincount(groups)
    return values[
        np.lexsort((values, groups))[np.cumsum(sizes) - sizes + (sizes - 1) // 2]
    ]


def _distinct_faces(faces: np.ndarray) -> np.ndarray:
    faces = np.sort(faces, axis=1)
    return _distinct_rows(faces[np.diff(faces).all(axis=1)])[0]


def _welded(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """For each vertex, the one that stands for it.

    Files split a surface wherever its normals or its texture have a seam, which leaves
    two borders in one place. Closed parts that merely touch have none, and stay apart.
    """
    sides = np.concatenate([faces[:, :2], faces[:, 1:], faces[:, ::2]])
    sides, numbers = _distinct_rows(sides)
    sides = sides[np.bincount(numbers) == 1]
    leaders, border = np.arange(len(points)), np.unique(sides)
    if not len(border):
        return leaders
    places, rows = _distinct_rows(points[border])
    lengths = np.linalg.norm(np.subtract(*points[sides.T]), axis=1)
    shortest = np.full(len(places), np.inf)
    np.minimum.at(shortest, rows[np.searchsorted(border, sides)], lengths[:, None])
    distances, nearest = spatial.KDTree(places).query(places, [*range(1, 9)])
    close = np.nonzero(distances <= _SAME_POINT * shortest[:, None])
    groups = _components(close[0], nearest[close], len(places))[rows]
    leaders[border] = border[np.unique(groups, return_index=True)[1]][groups]
    return leaders


def _parts(faces: np.ndarray, count: int) -> np.ndarray:
    return _components(faces[:, 0].repeat(2), faces[:, 1:].ravel(), count)


def _in_parts_with_area(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Marks their faces. A flat face among others stays, as it holds them together."""
    sides = points[faces[:, 1:]] - points[faces[:, :1]]
    sides /= np.abs(sides).max(axis=(1, 2), keepdims=True, initial=1e-300)
    has_area = np.abs(np.cross(sides[:, 0], sides[:, 1])).max(axis=1) > _FLAT
    parts = _parts(faces, len(points))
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
    groups = _copies(points)
    points = points[np.unique(groups, return_index=True)[1]]
    if len(points) < 3 or not (weights := cloud_weights(points)).nnz:
        raise no_surface
    weights, areas = weights.real, weights.imag.sum(axis=1)
    is_used = areas > 0
    stiffness = laplacian(weights[is_used][:, is_used], None)
    return Surface(stiffness, areas[is_used], unit, _renumbered(is_used)[groups[rows]])


def _copies(points: np.ndarray) -> np.ndarray:
    """Numbers the places. A scanner that rests gives one place a clump of points."""
    count = len(points)
    distances, nearest = spatial.KDTree(points).query(
        points, min(NEIGHBOURS + 1, count)
    )
    is_close = distances < _SAME_POINT * distances[:, min(8, count - 1), None]
    # A clump of three or more ends where the distances leap.
    leaps = distances[:, 3:] > _CLUMP * distances[:, 2:-1]
    is_close[:, 2:-1] |= np.logical_or.accumulate(leaps[:, ::-1], axis=1)[:, ::-1]
    is_close[:, 1:2] |= is_close[:, 2:3]
    # A larger one holds all its points' neighbours.
    islands = _components(
        np.arange(count).repeat(nearest.shape[1]), nearest.ravel(), count
    )
    if islands.max() >= NEIGHBOURS:
        firsts = points[np.unique(islands, return_index=True)[1]]
        gaps = spatial.KDTree(firsts).query(firsts, 2)[0][:, 1]
        widths = np.zeros(len(firsts))
        np.maximum.at(widths, islands, np.linalg.norm(points - firsts[islands], axis=1))
        is_close |= (gaps > _CLUMP * widths)[islands, None]
    close = np.nonzero(is_close)
    return _components(close[0], nearest[close], count)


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
