"""A user's sequence of graphs, or of dicts of graphs."""

import functools
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_gdl.data import row_order
from keras_gdl.data.stored_graphs import StoredGraphs
from keras_gdl.graph.batch import Layout, arrays_of, hardest_to_hold, join_arrays
from keras_gdl.graph.graph import Graph

Example = Graph | Mapping[str, Graph]
Transform = Callable[[Graph, np.random.Generator], Graph]

# An example's graphs by key. A lone graph has the key None.
Members = Mapping[str | None, Graph]

# How many entries of a lazy sequence may be loaded to learn about all of them.
MOST_INSPECTED = 100


class Drawn(NamedTuple):
    """An example before and after `transform`."""

    before: Members
    after: Members
    # The transform once more, with the same draws, for other graphs. None without one.
    again: Callable[[Members], Members] | None


class Examples:
    def __init__(
        self, graphs: Sequence[Example] | Graph, transform: Transform | None
    ) -> None:
        self._graphs = [graphs] if isinstance(graphs, Graph) else by_position(graphs)
        if not length_of(self._graphs):
            raise ValueError(
                "`graphs` must be a sequence of at least one graph. Received: "
                f"{type(graphs).__name__} without any length."
            )
        if isinstance(graphs, Mapping) and set(graphs) != set(range(len(graphs))):
            raise TypeError(
                "`graphs` must be a sequence. Received: a dict. Pass its values as a "
                "list, or for one example of several graphs, put it into a list."
            )
        self.transform = transform
        self.keys = list(_members(self._graphs[0], 0))
        self._key_set = set(self.keys)
        # The members whose nodes or edges have labels that are given beside the graphs.
        self.marked: set[str | None] = set()

    def __len__(self) -> int:
        return len(self._graphs)

    def sizes(self) -> np.ndarray:
        """Each example's number of nodes, before `transform`."""
        if isinstance(self._graphs, StoredGraphs):
            return self._graphs._sizes()
        examples = (self.load(number).values() for number in range(len(self)))
        return np.array([sum(graph.num_nodes for graph in each) for each in examples])

    def load(self, number: int) -> Members:
        members = _members(self._graphs[number], number)
        if members.keys() != self._key_set:
            raise ValueError(
                f"All examples must have the keys {self.keys}. Example {number} has "
                f"{list(members)}."
            )
        return members

    def transformed(self, members: Members, *seed: int) -> Drawn:
        if (transform := self.transform) is None:
            return Drawn(members, members, None)

        def apply(members: Members) -> Members:
            rng, after = np.random.default_rng([1, *seed]), {}
            for key in self.keys:
                graph = members[key]
                graph = row_order.marked(graph) if key in self.marked else graph
                after[key] = graph = transform(graph, rng)
                if not isinstance(graph, Graph):
                    raise TypeError(
                        f"`transform` must return a Graph, not {type(graph).__name__}."
                    )
            return after

        return Drawn(members, apply(members), apply)

    def some_arrays(self, labels: set[str]) -> list[Any]:
        """Enough of the graphs to tell them from others. `labels` are keys."""
        graphs = (g for n in spread(len(self), 8) for g in self.load(n).values())
        return [telling_arrays(graph, labels) for graph in graphs]

    def some_draws(self, labels: set[str]) -> Any:
        """Likewise, after `transform` with a fixed seed. If that draws from a generator
        of its own, and so gives other graphs each time, the transform itself."""
        if self.transform is None:
            return None

        def draw() -> list[Any]:
            np.random.seed(0)
            random.seed(0)
            numbers = np.resize(spread(len(self), 8), 8).tolist()
            drawn = (self.transformed(self.load(n), k) for k, n in enumerate(numbers))
            graphs = (graph for each in drawn for graph in each.after.values())
            return [a for graph in graphs for a in telling_arrays(graph, labels)]

        of_numpy, of_python = np.random.get_state(), random.getstate()
        try:
            first, second = draw(), draw()
        finally:
            np.random.set_state(of_numpy)
            random.setstate(of_python)
        is_same = functools.partial(np.array_equal, equal_nan=True)
        return first if all(map(is_same, first, second)) else self.transform

    def joined_as_stored(
        self, numbers: Sequence[int], floats: str, layout: Layout
    ) -> dict[str, np.ndarray] | None:
        """The batch, if it can come straight from a folder's arrays."""
        if self.transform is not None or not isinstance(self._graphs, StoredGraphs):
            return None
        if (found := self._graphs._arrays(numbers)) is None:
            return None
        by_key, sizes = found
        if ("face", "faces") not in layout:
            by_key.pop(("face", "faces"), None)
        if by_key.keys() != layout.keys():
            return None
        return join_arrays(by_key, sizes, numbers, floats, layout)

    def survey(self) -> dict[int, Members]:
        """One example for each mix of arrays and types, and those that need float64.

        A lazy sequence is read only until its own arrays have shown their types.
        """
        if isinstance(self._graphs, StoredGraphs):
            numbers = self._graphs._one_of_each_mix()
            inspected = {n: self.load(n) for n in [*numbers, *spread(len(self), 16)]}
        else:
            inspected, mixes = {}, dict[Any, int]()
            is_lazy = not is_in_memory(self._graphs)
            for number in range(len(self))[: MOST_INSPECTED if is_lazy else None]:
                graphs = (members := self.load(number)).values()
                mix = tuple(_mix_of(members[key]) for key in self.keys)
                if mixes.setdefault(mix, number) == number or not is_lazy:
                    inspected[number] = members
                own = (
                    a for g in graphs for a in {**g.node_data, **g.edge_data}.values()
                )
                if is_lazy and all(map(len, own)):
                    break
            numbers = list(mixes.values())
        for key in self.keys:
            numbers += hardest_to_hold({n: each[key] for n, each in inspected.items()})
        return {number: inspected[number] for number in sorted(set(numbers))}


def spread(count: int, most: int) -> list[int]:
    """Up to `most` of `count` numbers, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most), dtype=int).tolist()


def telling_arrays(graph: Graph, labels: set[str]) -> list[np.ndarray]:
    """Some rows of each array. A matrix of fractions in `node_data` may be a basis,
    whose signs differ between machines, so it gives only its rows' lengths."""
    found = []
    for (_, name), array in arrays_of(graph).items():
        rows = array[spread(len(array), 1000)]
        may_be_basis = name in graph.node_data and name not in labels and rows.ndim == 2
        if may_be_basis and rows.dtype.kind == "f" and (rows != np.rint(rows)).any():
            rows = np.linalg.norm(rows, axis=1)
        found += [np.array(array.shape), rows]
    return found


def by_position(values: Any) -> Any:
    """A pandas column would be indexed by its labels."""
    return values.to_numpy() if hasattr(values, "iloc") else values


def is_in_memory(values: Any) -> bool:
    return type(values) in (list, tuple) or isinstance(values, np.ndarray)


def length_of(values: Any) -> int | None:
    try:
        return len(values)
    except TypeError:
        return None


def _mix_of(graph: Graph) -> tuple[Any, ...]:
    arrays = arrays_of(graph).items()
    return tuple([(key, rows.dtype.kind, len(rows) > 0) for key, rows in arrays])


def _members(example: Any, number: int) -> Members:
    if isinstance(example, Graph):
        return {None: example}
    members = example if isinstance(example, Mapping) else {}
    if not members or not all(isinstance(graph, Graph) for graph in members.values()):
        raise TypeError(
            f"An example must be a Graph or a dict of them. Example {number} is "
            f"{example!r:.200}."
        )
    return members
