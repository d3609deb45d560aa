"""Two ways to group a graph's nodes. Each gives every node the number of a leader.

Both work in rounds over all links at once. Random priorities keep the rounds few.
"""

import bisect
from typing import NamedTuple

import numpy as np

from keras_gdl.graph.backend import NUMPY
from keras_gdl.graph.graclus import ROUNDS_BY_CUT, normalized_cuts, play_round

# The low half of a key, which orders ties.
_TIES = 0xFFFFFFFF


class Links(NamedTuple):
    """An undirected graph without loops, with each link once and of positive weight."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    num_nodes: int

    def take(self, rows: np.ndarray | slice) -> "Links":
        return Links(
            self.first[rows], self.second[rows], self.weights[rows], self.num_nodes
        )

    def degrees(self, weights: np.ndarray | None) -> np.ndarray:
        ends = (self.first, self.second)
        return np.add(*(np.bincount(end, weights, self.num_nodes) for end in ends))


def graclus(links: Links, size: int | None, rng: np.random.Generator) -> np.ndarray:
    """Pairs neighbours by normalised cut, until no two single nodes are neighbours."""
    count = links.num_nodes
    cuts = normalized_cuts(NUMPY, *links[:3], links.degrees(links.weights))
    keys = _distinct_keys(cuts, _salts(rng))
    pairs = _matching(links, keys)
    if size is not None:
        if size < count - len(pairs):
            raise ValueError(
                f"One level of pairs leaves {count - len(pairs)} clusters, so `size` "
                f'can\'t be {size}. Call `coarsen` again, or use method="covering".'
            )
        pairs = pairs[np.argsort(-keys[pairs])[: count - size]]
    leaders = np.arange(count)
    leaders[links.second[pairs]] = links.first[pairs]
    return leaders


def covering(links: Links, size: int | None, rng: np.random.Generator) -> np.ndarray:
    """Picks centres so that each node has one nearby, and joins it to the nearest.

    With `size`, "nearby" counts only as many of the strongest links as leave that many
    centres. If all links together leave more, more are returned.
    """
    count = links.num_nodes
    scores = links.weights / links.weights.max(initial=0)
    links = links.take(np.argsort(-_distinct_keys(scores, _salts(rng))))
    # Hubs go first, or a star would keep all of its leaves.
    ranks = np.log2(links.degrees(None) + 1) // 2 + rng.random(count)
    priorities = np.argsort(np.argsort(ranks))

    def centres(strongest: int) -> np.ndarray:
        return _independent_set(links.take(slice(strongest)), priorities)

    strongest = len(links.weights)
    is_centre = centres(strongest)
    if size is not None and is_centre.sum() < size:
        strongest = bisect.bisect_left(
            range(strongest), True, key=lambda n: bool(centres(n).sum() <= size)
        )
        is_centre = centres(strongest)
        farthest = np.argsort(-_best_links(links, is_centre), kind="stable")
        is_centre[farthest[: size - is_centre.sum()]] = True
    leaders, members = np.arange(count), np.flatnonzero(~is_centre)
    rows = _best_links(links, is_centre)[members]
    leaders[members] = links.first[rows] - members + links.second[rows]
    return leaders


def _matching(links: Links, keys: np.ndarray) -> np.ndarray:
    """The rows of links that share no node, and leave no link between single ones."""
    first, second, rows = links.first, links.second, np.arange(len(keys))
    matched = [rows[:0]]
    while len(rows):
        if len(matched) > ROUNDS_BY_CUT:
            keys = keys & _TIES
        won, _, left = play_round(NUMPY, first, second, keys, links.num_nodes)
        matched.append(rows[won])
        first, second, keys, rows = (a[left] for a in (first, second, keys, rows))
    return np.concatenate(matched)


def _independent_set(links: Links, priorities: np.ndarray) -> np.ndarray:
    """Marks nodes of which no two are linked, and to which all others are."""
    first, second = links.first, links.second
    is_chosen, is_open = np.zeros(links.num_nodes, bool), np.ones(links.num_nodes, bool)
    while is_open.any():
        wins = is_open.copy()
        wins[np.where(priorities[first] < priorities[second], first, second)] = False
        is_chosen |= wins
        is_open &= ~wins
        is_open[first[wins[second]]] = is_open[second[wins[first]]] = False
        left = is_open[first] & is_open[second]
        first, second = first[left], second[left]
    return is_chosen


def _best_links(links: Links, is_centre: np.ndarray) -> np.ndarray:
    """The row of each node's first link to a centre, and -1 for a centre."""
    best = np.where(is_centre, -1, len(links.weights))
    for node, other in (links[:2], links[1::-1]):
        rows = np.flatnonzero(is_centre[other])
        np.minimum.at(best, node[rows], rows)
    return best


def _salts(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=3, dtype=np.uint32)


def _distinct_keys(scores: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Integers in the order of `scores`. The low half, a hash, breaks ties."""
    # Every step is invertible, so the hashes differ. A shuffle would thrash the cache.
    hashes = np.arange(len(scores), dtype=np.uint32)
    for salt in salts:
        hashes += salt
        hashes *= salt | np.uint32(1)
        hashes ^= hashes >> 16
    # The bits of positive floats are in the same order as their values.
    return scores.astype(np.float32).view(np.int32).astype(np.int64) << 32 | hashes
