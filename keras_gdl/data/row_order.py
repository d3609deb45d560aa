"""Where a `transform` has moved a graph's nodes or edges, so that labels can follow."""

from collections.abc import Callable

import numpy as np

from keras_gdl.graph.graph import Graph

# An array of the nodes before a transform, and after it.
Pair = tuple[np.ndarray, np.ndarray]

# The share of an array's variance that may be noise, and the share that is rounding.
_NOISE, _ROUNDING = 0.5, 1e-9
# A few rows may fit by chance, so small graphs are shuffled until so many were seen.
_LEAST_ROWS = 32
_MOST_FITTED_COLUMNS = 16


def marked(graph: Graph) -> Graph:
    """The same graph, whose descendants remember the rows that they come from."""
    twin = Graph._unchecked(graph._arguments())
    rows = {level: np.arange(count_rows(graph, level)) for level in ("node", "edge")}
    vars(twin)["_origins"] = rows
    return twin


def count_rows(graph: Graph, level: str) -> int:
    return {"graph": 1, "node": graph.num_nodes, "edge": len(graph.edges)}[level]


def earlier_rows(
    before: Graph, after: Graph, level: str, transform: Callable[[Graph], Graph]
) -> np.ndarray | None:
    """For each row of `after`, the row of `before` that it was. None if that is lost.

    `subgraph` tells that. A transform that moves the arrays by itself doesn't.
    """
    rows = _claimed_rows(before, after, level)
    if rows is None:
        return None
    if level == "node":
        return rows if _nodes_have_stayed(before, after, rows, transform) else None
    nodes = after._origins.get("node", np.arange(after.num_nodes))
    return rows if np.array_equal(before.edges[rows], nodes[after.edges]) else None


def _claimed_rows(before: Graph, after: Graph, level: str) -> np.ndarray | None:
    count = count_rows(before, level)
    same = np.arange(count) if count == count_rows(after, level) else None
    return after._origins.get(level, same)


def _nodes_have_stayed(
    before: Graph, after: Graph, rows: np.ndarray, transform: Callable[[Graph], Graph]
) -> bool:
    """Whether the arrays show that node `i` of `after` is `rows[i]` of `before`."""
    pairs = _pairs(before, after, rows)
    changed = {
        name: _unexplained(*pair)
        for name, pair in pairs.items()
        if not np.array_equal(*pair, equal_nan=True)
    }
    keeps_edges = after.edges is before.edges or "edge" in after._origins
    keeps_edges &= len(after.edges) > 0
    # On edges that stay, features may be shuffled on purpose, as negative examples are.
    names = [name for name in changed if name == "positions" or not keeps_edges]
    # A mirror gives a symmetric cloud its own points in another order.
    shuffled = [
        name
        for name in names
        if _is_shuffled(*pairs[name], name == "positions" and changed[name] > _NOISE)
    ]
    if any(changed[name] > _ROUNDING for name in shuffled):
        return False
    has_witness = keeps_edges or len(changed) < len(pairs)
    names = [name for name in names if name == "positions" or not has_witness]
    name = min(names, key=changed.__getitem__, default=None)
    if name is not None and changed[name] <= _NOISE:
        if changed[name] <= _ROUNDING and not shuffled:
            return True
        return _fits_in_any_order(before, transform, name, changed[name])
    if has_witness:
        return True
    if not (len(before.edges) and len(after.edges)):
        return not pairs
    keys = [ends @ [before.num_nodes, 1] for ends in (before.edges, rows[after.edges])]
    return any(np.isin(a, b).mean() > 0.9 for a, b in (keys, keys[::-1]))


def _fits_in_any_order(
    before: Graph, transform: Callable[[Graph], Graph], name: str, unexplained: float
) -> bool:
    """Whether the transform keeps the rows of the graph in a random order too.

    Sorting a jittered scan swaps only neighbours, which looks like more jitter. In a
    random order, the rows that it swaps lie far apart.
    """
    rng, found = np.random.default_rng(0), []
    for _ in range(-(-_LEAST_ROWS // before.num_nodes)):
        mixed = before.subgraph(rng.permutation(before.num_nodes))
        after = transform(mixed)
        rows = _claimed_rows(mixed, after, "node")
        if rows is not None and (pair := _pairs(mixed, after, rows).get(name)):
            found.append(_unexplained(*pair))
    most = min(3 * unexplained + 0.1, (1 + unexplained) / 2)
    return not found or bool(np.mean(found) <= most)


def _pairs(before: Graph, after: Graph, rows: np.ndarray) -> dict[str, Pair]:
    """The arrays that both graphs have, and that tell nodes apart."""
    new, pairs = after._node_arrays(), {}
    for name, array in before._node_arrays().items():
        old = array[rows]
        if name in new and old.size and new[name].size and (old != old[0]).any():
            pairs[name] = old.reshape(len(old), -1), new[name].reshape(len(old), -1)
    return pairs


def _is_shuffled(old: np.ndarray, new: np.ndarray, with_noise: bool) -> bool:
    """Whether `new` has the rows of `old` in another order, even turned or scaled."""
    if old.shape == new.shape:
        gap = np.square(np.sort(old, 0).astype(float) - np.sort(new, 0)).mean(0).sum()
        if gap <= with_noise * 0.05 * old.var(axis=0).sum():
            return True
    a, b = (np.linalg.norm(x - x.mean(axis=0), axis=1) for x in (old, new))
    a, b = (x / (x.max() or 1) for x in (a, b))
    gaps = [np.abs(np.sort(a) - np.sort(b)).max(), np.abs(a - b).max()]
    return bool(gaps[0] < 1e-4 < gaps[1])


def _unexplained(old: np.ndarray, new: np.ndarray) -> float:
    """The share of the variance of `new` that is no linear image of `old`, row by row.

    It is small after a rotation, a bend or some noise, and about 1 after a shuffle.
    """
    a, b = (np.nan_to_num(x - x.mean(axis=0, dtype=float)) for x in (old, new))
    if not (total := np.square(b).sum()):
        return 1.0
    shares = [np.square(a - b).sum() / total if a.shape == b.shape else 1.0]
    if a.shape[1] <= _MOST_FITTED_COLUMNS:
        image, _, rank, _ = np.linalg.lstsq(a, b)
        # Any few rows are a linear image of any others.
        if (spare := len(a) - 1 - rank) > 0:
            shares.append(np.square(b - a @ image).sum() / total * (len(a) - 1) / spare)
        elif rank:
            turned = np.linalg.norm(a.T @ b, "nuc") ** 2 / np.square(a).sum()
            shares.append(1 - turned / total)
    return float(min(shares))
