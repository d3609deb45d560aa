"""A user's sequence of graphs, or of dicts of graphs."""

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
    # For each member and level that was marked, what has become of the rows' numbers.
    marks: Mapping[str | None, Mapping[str, np.ndarray]]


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
        # For each member, the levels whose labels are given beside the graphs.
        self.marked: dict[str | None, set[str]] = {key: set() for key in self.keys}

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
        if self.transform is None:
            return Drawn(members, members, {})
        rng, after, marks = np.random.default_rng([1, *seed]), {}, {}
        for key in self.keys:
            graph = self.transform(
                row_order.marked(members[key], self.marked[key]), rng
            )
            if not isinstance(graph, Graph):
                raise TypeError(
                    f"`transform` must return a Graph, not {type(graph).__name__}."
                )
            after[key], marks[key] = row_order.unmarked(graph)
        return Drawn(members, after, marks)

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
