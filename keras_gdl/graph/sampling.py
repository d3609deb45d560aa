"""Neighbourhoods of a few nodes in a large graph, at a cost that follows their size."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Edges read at a time, so that mapped ones are never all in memory.
_CHUNK = 2**20


class Sample(NamedTuple):
    nodes: np.ndarray  # In the graph, ascending.
    links: np.ndarray  # The rows of the graph's edges.
    edges: np.ndarray  # Those edges, as rows of `nodes`.
    queries: np.ndarray  # Rows of `nodes`.

    def part(self, inner: "Sample") -> "Sample":
        """A sample of this one, as a sample of the graph."""
        return Sample(self.nodes[inner.nodes], self.links[inner.links], *inner[2:])


class Sampler:
    """Finds each node's incoming edges. Those ordered by target need no sorting."""

    def __init__(self, edges: np.ndarray, num_nodes: int) -> None:
        self._ends = edges.reshape(-1)
        # In the order by target, where each node's edges start.
        self._starts = np.zeros(num_nodes + 1, np.int64)
        is_ordered = True
        for start in range(0, len(edges), _CHUNK):
            targets = edges[start : start + _CHUNK + 1, 1]
            is_ordered &= bool((targets[1:] >= targets[:-1]).all())
            np.add.at(self._starts[1:], targets[:_CHUNK], 1)
        np.cumsum(self._starts, out=self._starts)
        self._order = None if is_ordered else np.argsort(edges[:, 1], kind="stable")

    @functools.cached_property
    def largest_degree(self) -> int:
        return int(np.diff(self._starts).max(initial=0))

    def sample(
        self,
        queries: np.ndarray,
        fanouts: Sequence[int | None],
        rng: np.random.Generator,
    ) -> Sample:
        """Hop h keeps up to `fanouts[h]` edges into each node that it first reaches."""
        reached = frontier = _numbered(queries)[0]
        hops = []
        for hop, fanout in enumerate(fanouts, 1):
            starts = self._starts[frontier]
            degrees = self._starts[frontier + 1] - starts
            counts = degrees if fanout is None else np.minimum(degrees, fanout)
            links = _draw(starts, degrees, counts, rng)
            links = links if self._order is None else self._order[links]
            sources = self._ends[2 * links]
            hops.append((links, sources, frontier, counts))
            if hop < len(fanouts):
                frontier = np.setdiff1d(_numbered(sources)[0], reached, True)
                reached = np.concatenate([reached, frontier])
        links, sources, targets, counts = (
            np.concatenate([queries[:0], *(hop[part] for hop in hops)])
            for part in range(4)
        )
        nodes, rows = _numbered(np.concatenate([queries, targets, sources]))
        queries, targets, sources = np.split(
            rows, np.cumsum([len(queries), len(targets)])
        )
        edges = np.stack([sources, np.repeat(targets, counts)], axis=1)
        return Sample(nodes, links, edges, queries)


def _draw(
    starts: np.ndarray, sizes: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`counts` distinct values from each of the ascending ranges, uniformly, in order.

    Where more than half of a range is wanted, the rest is drawn and left out. So the
    work follows `counts`, and never `sizes`.
    """
    is_most = 2 * counts > sizes
    few = _distinct(starts[~is_most], sizes[~is_most], counts[~is_most], rng)
    starts, sizes, counts = starts[is_most], sizes[is_most], counts[is_most]
    offsets = np.cumsum(sizes) - sizes
    whole = np.arange(sizes.sum()) + np.repeat(starts - offsets, sizes)
    most = np.delete(whole, _distinct(offsets, sizes, sizes - counts, rng))
    return np.sort(np.concatenate([few, most])) if len(few) else most


def _distinct(
    starts: np.ndarray, sizes: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """As `_draw`, in any order. Repeats are drawn again, which favours no value."""
    owners = np.repeat(np.arange(len(counts)), counts)
    values, is_open = np.empty_like(owners), np.ones(len(owners), bool)
    finished = [values[:0]]
    while len(values):
        drawing = owners[is_open]
        values[is_open] = starts[drawing] + rng.integers(sizes[drawing])
        values.sort()  # The ranges ascend, so each value stays with its owner.
        is_open = np.append(False, values[1:] == values[:-1])
        has_repeats = np.zeros(len(counts), bool)
        has_repeats[owners[is_open]] = True
        stays = has_repeats[owners]
        finished.append(values[~stays])
        values, owners, is_open = values[stays], owners[stays], is_open[stays]
    return np.concatenate(finished)


def _numbered(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse. Sorting packed pairs is several times as fast."""
    keys = np.sort(nodes << 32 | np.arange(len(nodes)))
    ordered = keys >> 32
    is_new = np.diff(ordered, prepend=-1) != 0
    rows = np.empty_like(nodes)
    rows[keys & (2**32 - 1)] = np.cumsum(is_new) - 1
    return ordered[is_new], rows
