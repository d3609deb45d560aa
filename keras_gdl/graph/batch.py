"""Joins graphs into one batch: their disjoint union, as a dict of arrays."""

import itertools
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
_ROWS_AT_ONCE = 2**16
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
    placed = {n: graph for n, graph in graphs.items() if graph.positions is not None}
    positions = [graph.positions for graph in placed.values()]
    far = _first_far(positions, [graph.edges for graph in placed.values()])
    found = {} if far is None else {_POSITIONS: list(placed)[far]}
    for number, graph in graphs.items():
        for key, rows in arrays_of(graph).items():
            is_wide = rows.dtype == np.float64 and rows.size and key != _POSITIONS
            if not (is_wide and precision.has_large_values(rows[0])):
                continue
            # A graph's own value differs only from others', so the last one is taken.
            if key[0] == "graph" or (key not in found and precision.is_flattened(rows)):
                found[key] = number
    return set(found.values())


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
        if is_rounded and key == _POSITIONS:
            counts = [len(edges) for edges in by_key[_EDGES]]
            _refuse_lost(
                name,
                precision.are_distorted(exact, sizes, batch["edges"], counts),
                numbers,
            )
        elif is_rounded and precision.has_large_values(exact):
            _refuse_lost(name, [*map(precision.is_flattened, arrays)], numbers)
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


def _first_far(positions: Sequence[Any], edges: Sequence[np.ndarray]) -> int | None:
    """Small graphs are measured many at a time, and a large one without a copy."""
    wide = [n for n, points in enumerate(positions) if points.itemsize > 4]
    rows = np.cumsum([len(positions[n]) + len(edges[n]) for n in wide], dtype=int)
    keys = [
        (r // _ROWS_AT_ONCE, positions[n].shape[1])
        for r, n in zip(rows, wide, strict=True)
    ]
    for _, group in itertools.groupby(zip(keys, wide, strict=True), lambda x: x[0]):
        first, *others = (number for _, number in group)
        for part in filter(None, [[first], others]):
            sizes, counts = ([len(x[n]) for n in part] for x in (positions, edges))
            points, links = positions[first], edges[first]
            if part is others:
                points, links = (
                    np.concatenate([x[n] for n in part]) for x in (positions, edges)
                )
                links += np.repeat(np.cumsum(sizes) - sizes, counts)[:, None]
            if (are_far := precision.are_far(points, sizes, links, counts)).any():
                return part[are_far.argmax()]
    return None


def _needs_float64(key: Key, arrays: Sequence[np.ndarray], edges: Any) -> bool:
    if key == _POSITIONS:
        return _first_far(arrays, edges) is not None
    if key[0] == "graph" and len({array.shape for array in arrays}) == 1:
        arrays = [np.concatenate(arrays)]
    return any(map(precision.is_flattened, arrays))


def _refuse_lost(name: str, are_lost: Any, numbers: Sequence[int]) -> None:
    """For a graph that its dataset hadn't seen when it chose float32."""
    if np.any(are_lost):
        raise ValueError(
            f"float32, which the first graphs gave `{name}`, can't hold the "
            f"differences within that of graph {numbers[int(np.argmax(are_lost))]}. "
            "Put such a graph first, or subtract a common origin."
        )
