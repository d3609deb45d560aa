"""Where a `transform` has moved a graph's nodes or edges, so that labels can follow."""

from collections.abc import Mapping

import numpy as np

from keras_gdl.graph.graph import Graph

# The rows' numbers travel through the transform in the graph's data, under these keys.
_KEYS = {"node": "node_of_label", "edge": "edge_of_label"}


def marked(graph: Graph, levels: set[str]) -> Graph:
    if not levels:
        return graph
    fields = graph._arguments()
    for level in levels | {"node"}:
        fields[f"{level}_data"][_KEYS[level]] = np.arange(count_rows(graph, level))
    return Graph._unchecked(fields)


def unmarked(graph: Graph) -> tuple[Graph, dict[str, np.ndarray]]:
    """With the marks that have come through, by level."""
    if not any(key in getattr(graph, f"{k}_data") for k, key in _KEYS.items()):
        return graph, {}
    fields = graph._arguments()
    marks = {k: fields[f"{k}_data"].pop(key, None) for k, key in _KEYS.items()}
    return Graph._unchecked(fields), {k: a for k, a in marks.items() if a is not None}


def count_rows(graph: Graph, level: str) -> int:
    return {"graph": 1, "node": graph.num_nodes, "edge": len(graph.edges)}[level]


def earlier_rows(
    before: Graph, after: Graph, level: str, marks: Mapping[str, np.ndarray]
) -> np.ndarray | None:
    """For each row of `after`, the row of `before` that it was. None if that is lost.

    `subgraph` moves the marks. A transform that moves the arrays by itself doesn't.
    """
    count = count_rows(before, level)
    same = np.arange(count)
    own = marks.get(level, same)
    if own.dtype == same.dtype and own.ndim == 1 and not np.array_equal(own, same):
        return own if ((own >= 0) & (own < count)).all() else None
    if count != count_rows(after, level):
        return None
    if level == "node":
        return same if _nodes_have_stayed(before, after) else None
    nodes = marks.get("node", np.arange(after.num_nodes))
    return same if np.array_equal(before.edges, nodes[after.edges]) else None


def _nodes_have_stayed(before: Graph, after: Graph) -> bool:
    """Whether the arrays show that: none is shuffled, and one still matches."""
    if len(before.edges) and np.array_equal(before.edges, after.edges):
        return True
    old, new = before._node_arrays(), after._node_arrays()
    pairs = [
        (old[name].reshape(len(old[name]), -1), new[name].reshape(len(old[name]), -1))
        for name in old.keys() & new.keys()
        if old[name].size and new[name].size and (old[name] != old[name][0]).any()
    ]
    changed = [(a, b) for a, b in pairs if not np.array_equal(a, b, equal_nan=True)]
    if any(_is_shuffled(a, b) for a, b in changed):
        return False
    if len(changed) < len(pairs) or any(_follows(a, b) for a, b in changed):
        return True
    if not (len(before.edges) and len(after.edges)):
        return not pairs
    keys = [graph.edges @ [before.num_nodes, 1] for graph in (before, after)]
    return any(np.isin(a, b).mean() > 0.9 for a, b in (keys, keys[::-1]))


def _is_shuffled(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether `new` has the rows of `old` in another order, even turned or scaled."""
    if old.shape == new.shape and np.array_equal(np.sort(old, 0), np.sort(new, 0)):
        return True
    a, b = (np.linalg.norm(x - x.mean(axis=0), axis=1) for x in (old, new))
    a, b = (x / (x.max() or 1) for x in (a, b))
    gaps = [np.abs(np.sort(a) - np.sort(b)).max(), np.abs(a - b).max()]
    return bool(gaps[0] < 1e-4 < gaps[1])


def _follows(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether each row of `new` is mostly a linear image of that of `old`, as it is
    after a rotation, a bend or some noise."""
    a, b = (np.nan_to_num(x - x.mean(axis=0)) for x in (old, new))
    if a.shape == b.shape and np.square(a - b).sum() < np.square(a).sum():
        return True
    if a.shape[1] > 4:
        return False
    rest = b - a @ np.linalg.lstsq(a, b)[0]
    return bool((np.square(rest).sum(0) <= 0.5 * np.square(b).sum(0)).all())
