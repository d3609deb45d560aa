"""Joins graphs into one batch: their disjoint union, as a dict of arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_gdl.graph import columns, precision
from keras_gdl.graph.columns import Column
from keras_gdl.graph.graph import Graph

# An array's level, which is what it has a row for, and its name.
Key = tuple[str, str]
Layout = dict[Key, Column]

_EDGES, _FACES = ("edge", "edges"), ("face", "faces")
_POSITIONS = ("node", "positions")
_OPTIONAL = _POSITIONS, ("edge", "edge_weights"), ("edge", "pseudo")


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
    parts = {number: arrays_of(graph, faces) for number, graph in graphs.items()}
    for number, part in parts.items():
        for key, rows in part.items():
            found.setdefault(key, []).append(Column.of(rows, number))
    levels: dict[str, str] = {}
    for level, name in found:
        if levels.setdefault(name, level) != level:
            raise ValueError(
                f"`{name}` must name one array of a batch. Received: one with a row "
                f"for each {levels[name]}, and one for each {level}. Rename one."
            )
    layout = {key: columns.common_column(each) for key, each in found.items()}
    for key, column in layout.items():
        having = [part for part in parts.values() if key in part]
        arrays, edges = ([part[k] for part in having] for k in (key, _EDGES))
        if column.kind == "f" and _needs_float64(key, arrays, edges):
            layout[key] = column._replace(kind="d")
    return layout


def hardest_to_hold(graphs: Mapping[int, Graph]) -> set[int]:
    """The few of these graphs that show whether an array needs float64."""
    numbers, chosen = list(graphs), set()
    placed = [n for n in numbers if graphs[n].positions is not None]
    geometry = [(graphs[n].positions, graphs[n].edges) for n in placed]
    chosen |= {placed[n] for n in np.flatnonzero(precision.are_far(geometry))[:1]}
    seen: dict[Key, int] = {}
    for number, graph in graphs.items():
        for key, rows in arrays_of(graph).items():
            if rows.dtype != np.float64 or key == _POSITIONS or not rows.size:
                continue
            if not precision.has_large_values(rows[0]):
                continue
            if key[0] == "graph" or (
                key not in seen and precision.is_flattened(rows)
            ):  # Only several graphs have differences.
                seen[key] = number
    return chosen | set(seen.values())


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
        is_rounded = exact.dtype == np.float64 and rows.dtype == np.float32
        if is_rounded and (key == _POSITIONS or precision.has_large_values(exact)):
            _check_rounding(key, by_key, numbers)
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


def _needs_float64(key: Key, arrays: Sequence[np.ndarray], edges: Any) -> bool:
    if key == _POSITIONS:
        return bool(precision.are_far([*zip(arrays, edges, strict=True)]).any())
    if key[0] == "graph" and len({array.shape for array in arrays}) == 1:
        arrays = [np.concatenate(arrays)]
    return any(map(precision.is_flattened, arrays))


def _check_rounding(key: Key, by_key: Mapping[Key, Any], numbers: Any) -> None:
    """For a graph that its dataset hasn't seen when it chose float32."""
    if key == _POSITIONS:
        geometry = [*zip(by_key[key], by_key[_EDGES], strict=True)]
        are_lost = list(precision.are_distorted(geometry))
    else:
        are_lost = [precision.is_flattened(array) for array in by_key[key]]
    if any(are_lost):
        raise ValueError(
            f"float32, which the first graphs gave `{key[1]}`, can't hold the "
            f"differences within that of graph {numbers[are_lost.index(True)]}. Put "
            "such a graph first, or subtract a common origin."
        )
