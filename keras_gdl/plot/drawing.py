"""Colours a graph's nodes. A graph in space is seen along its thinnest axis."""

from typing import Any

import numpy as np

from keras_gdl.graph.graph import Graph, check_graph


def view(graph: Graph) -> np.ndarray:
    """`[N, 3]` across, up, and toward the viewer."""
    if check_graph(graph).positions is None or not graph.num_nodes:
        raise ValueError("To be drawn, a graph needs nodes with `positions`.")
    points = np.asarray(graph.positions, np.float64)
    points = np.pad(points, [(0, 0), (0, max(0, 3 - points.shape[1]))])[:, :3]
    depth = 2 - np.ptp(points, axis=0)[::-1].argmin()
    points = points[:, [*np.delete(range(3), depth), depth]]
    # With x across and z up, y points away. Else the picture would be mirrored.
    return points * [1, 1, -1 if depth == 1 else 1]


def draw(
    axes: Any, graph: Graph, values: np.ndarray, cmap: Any, clim: tuple[float, float]
) -> Any:
    """Draws from back to front, and returns the scale for a colour bar."""
    from matplotlib.cm import ScalarMappable

    points = view(graph)
    if len(values) != len(points):
        raise ValueError(
            f"The graph has {len(points)} nodes, but there are values for "
            f"{len(values)}."
        )
    scale = ScalarMappable(cmap=cmap)
    scale.set_clim(clim)
    if _is_mesh(graph):
        _surface(axes, points, np.asarray(graph.faces), scale.to_rgba(values))
    else:
        _network(axes, points, graph.edges, scale.to_rgba(values))
    margin = 0.05 * np.ptp(points[:, :2], axis=0).max() or 1
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()
    return scale


def join(axes: Any, graph: Graph, members: np.ndarray, colours: np.ndarray) -> None:
    """Draws the edges within clusters in their nodes' colours. A mesh needs none."""
    from matplotlib.collections import LineCollection

    if not _is_mesh(graph):
        inner = graph.edges[np.equal(*members[graph.edges].T)]
        lines = list(view(graph)[inner, :2])
        axes.add_collection(
            LineCollection(lines, colors=colours[inner[:, 0]], zorder=1)
        )


def _is_mesh(graph: Graph) -> bool:
    return graph.faces is not None and len(graph.faces) > 0


def _surface(
    axes: Any, points: np.ndarray, faces: np.ndarray, colours: np.ndarray
) -> None:
    """Each node colours its corner of each face, so clusters keep their outlines."""
    from matplotlib.collections import PolyCollection

    faces = faces[points[faces, 2].mean(axis=1).argsort()]
    corners = points[faces]
    after, before = ((corners + np.roll(corners, step, 1)) / 2 for step in (-1, 1))
    centres = np.broadcast_to(corners.mean(axis=1, keepdims=True), corners.shape)
    patches = np.stack([corners, after, centres, before], 2)[..., :2]
    normals = np.cross(after - corners, before - corners)
    facing = abs(normals[..., 2:]) / np.linalg.norm(normals, axis=2)[..., None].clip(
        1e-300
    )
    fills = (colours[faces, :3] * (0.55 + 0.45 * facing)).reshape(-1, 3).clip(0, 1)
    outlines = list(patches.reshape(-1, 4, 2))
    axes.add_collection(PolyCollection(outlines, color=fills, linewidths=0.3))


def _network(
    axes: Any, points: np.ndarray, edges: np.ndarray, colours: np.ndarray
) -> None:
    from matplotlib.collections import LineCollection

    links = np.unique(np.sort(edges), axis=0)
    # Many links would cover all else.
    alpha = min(1, 2 * len(points) / max(len(links), 1))
    lines = list(points[links, :2])
    axes.add_collection(
        LineCollection(lines, colors="0.7", linewidths=0.4, alpha=alpha, zorder=0)
    )
    order = points[:, 2].argsort()
    inches = axes.get_position().height * axes.figure.get_figheight()
    # Without links to show between them, the points close up into a surface.
    area = np.clip((1600 if len(links) else 16000) * inches**2 / len(points), 1, 80)
    axes.scatter(*points[order, :2].T, area, colours[order], linewidths=0)
