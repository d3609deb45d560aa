"""Joins graphs into one batch: their disjoint union, as a dict of arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_gdl.graph import columns
from keras_gdl.graph.columns import Column
from keras_gdl.graph.graph import Graph

# An array's level, which is what it has a row for, and its name.
Key = tuple[str, str]
Layout = dict[Key, Column]

_EDGES, _FACES = ("edge", "edges"), ("face", "faces")
_OPTIONAL = ("node", "positions"), ("edge", "edge_weights"), ("edge", "pseudo")

# How many of a graph's edges are measured before and after rounding.
_PROBES = 16


def arrays_of(graph: Graph, faces: bool = False) -> dict[Key, np.ndarray]:
    """What a graph adds to a batch."""
    arrays = {_EDGES: graph.edges, ("node", "nodes"): graph.nodes}
    for key in _OPTIONAL:
        if (array := getattr(graph, key[1])) is not None:
            arrays[key] = array
    for name, array in graph.node_data.items():
        arrays["node", name] = array
    for name, array in graph.edge_data.items():
        arrays["edge", name] = array
    for name, array in graph.graph_data.items():
        arrays["graph", name] = array[None]
    if faces:
        arrays[_FACES] = _triangles(graph)
    return arrays


def layout_of(graphs: Mapping[int, Graph], faces: bool = False) -> Layout:
    """The arrays that these graphs, given by their numbers, have between them."""
    found: dict[Key, list[Column]] = {}
    for number, graph in graphs.items():
        for key, rows in arrays_of(graph, faces).items():
            found.setdefault(key, []).append(Column.of(rows, number))
    levels: dict[str, str] = {}
    for level, name in found:
        if levels.setdefault(name, level) != level:
            raise ValueError(
                f"`{name}` must name one array of a batch. Received: one with a row "
                f"for each {levels[name]}, and one for each {level}. Rename one."
            )
    return {key: columns.common_column(each) for key, each in found.items()}


def join_graphs(
    graphs: Sequence[Graph],
    numbers: Sequence[int],
    floats: str,
    layout: Layout | None = None,
) -> dict[str, np.ndarray]:
    """`numbers` name the graphs in errors, and `floats` is the type for all floats.

    All batches of one `layout` have the same arrays, in the same types.
    """
    layout = layout or layout_of(dict(zip(numbers, graphs, strict=True)))
    parts = [arrays_of(graph, _FACES in layout) for graph in graphs]
    for number, graph, part in zip(numbers, graphs, parts, strict=True):
        if part.keys() != layout.keys():
            _complete(part, layout, graph, number)
    sizes = np.array([graph.num_nodes for graph in graphs], np.int64)
    by_key = {key: [part[key] for part in parts] for key in layout}
    return join_arrays(by_key, sizes, numbers, floats, layout)


def join_arrays(
    by_key: Mapping[Key, Sequence[np.ndarray]],
    sizes: np.ndarray,
    numbers: Sequence[int],
    floats: str,
    layout: Layout,
) -> dict[str, np.ndarray]:
    """As `join_graphs`, from each graph's arrays and its number of nodes."""
    batch: dict[str, np.ndarray] = {}
    for key, column in layout.items():
        name, arrays = key[1], by_key[key]
        exact = columns.join_rows(f"`{name}`", arrays, numbers, column)
        batch[name] = rows = columns.narrowed(f"`{name}`", exact, column.dtype(floats))
        if key in (_EDGES, _FACES) and len(sizes) > 1:
            counts = [array.size for array in arrays]
            rows += np.repeat(np.cumsum(sizes) - sizes, counts).reshape(rows.shape)
        elif name == "positions" and exact.itemsize > rows.itemsize:
            counts = [len(edges) for edges in by_key[_EDGES]]
            if _loses_geometry(exact, rows, batch["edges"], sizes, np.array(counts)):
                columns.warn_of_rounding("`positions`")
    batch["graph_ids"] = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes)
    batch["graph_sizes"] = sizes
    return batch


def _triangles(graph: Graph) -> np.ndarray:
    if graph.faces is not None and graph.faces.shape[1] == 3:
        return graph.faces
    if not (graph.num_nodes if graph.faces is None else len(graph.faces)):
        return np.empty((0, 3), np.int64)
    received = "none" if graph.faces is None else f"{graph.faces.shape[1]} corners"
    raise ValueError(
        f"With `faces=True`, each graph's `faces` must be triangles. Received: "
        f"{received}, in {graph}. For a graph without any, give it `faces=[]`."
    )


def _complete(
    part: dict[Key, np.ndarray], layout: Layout, graph: Graph, number: int
) -> None:
    """Adds what a graph may omit: data without rows, and weights that are all 1."""
    counts = {"node": graph.num_nodes, "edge": len(graph.edges), "graph": 1}
    for key in sorted(part.keys() ^ layout.keys()):
        level, name = key
        is_needed = counts[level] or name == "positions"
        if key in layout and (name == "edge_weights" or not is_needed):
            part[key] = np.ones(counts[level], np.float32)
        elif is_needed:
            other = layout.get(key, layout[_EDGES]).number
            has, lacks = (other, number) if key in layout else (number, other)
            raise ValueError(
                f"All graphs must have the same arrays. Graph {has} has `{name}` for "
                f"each {level}, but graph {lacks} doesn't."
            )


def _loses_geometry(
    exact: np.ndarray,
    rounded: np.ndarray,
    edges: np.ndarray,
    sizes: np.ndarray,
    edge_counts: np.ndarray,
) -> bool:
    """Whether rounding distorts a quarter of some graph's edges.

    In a graph without edges, pairs of points stand in. They are taken to be √N times as
    far apart as neighbours, as on a surface.
    """
    if not exact.size:
        return False

    def probes(counts: np.ndarray) -> np.ndarray:
        """`[G, _PROBES]` rows, spread over each graph's."""
        starts = np.cumsum(counts) - counts
        return starts[:, None] + np.arange(_PROBES) * counts[:, None] // _PROBES

    linked, scattered = edge_counts > 0, (edge_counts == 0) & (sizes > 0)
    points = probes(sizes)[scattered]
    pairs = np.stack([points, np.roll(points, _PROBES // 2, axis=1)], axis=-1)
    ends = np.concatenate([edges[probes(edge_counts)[linked]], pairs]).T
    spacing = np.concatenate([np.ones(linked.sum()), sizes[scattered] ** -0.5])
    offsets, kept = (np.subtract(*p.take(ends, axis=0)) for p in (exact, rounded))
    allowed = columns.TOLERATED_LOSS * spacing * np.abs(offsets).max(axis=-1)
    is_distorted = np.abs(kept - offsets).max(axis=-1) > allowed
    return bool((4 * is_distorted.sum(axis=0) >= _PROBES).any())
