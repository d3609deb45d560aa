"""Deals graphs into batches of a limited number of nodes."""

import heapq

import numpy as np

# How many batches a shuffled graph may try, in turn, until all graphs fit.
_CHOICES = (1, 8, 512)


class Packing:
    """Keras needs as many batches in each epoch: as many as the given order takes."""

    def __init__(self, sizes: np.ndarray, max_nodes: int, max_graphs: int) -> None:
        self._sizes, self._max_nodes, self._max_graphs = sizes, max_nodes, max_graphs
        self.in_order = self._filled(np.arange(len(sizes)), 1)
        self._last: tuple[tuple[int, ...], list[list[int]]] = (), []

    def shuffled(self, *seed: int) -> list[list[int]]:
        if (last := self._last)[0] != seed:
            self._last = last = seed, self._drawn(np.random.default_rng(seed))
        return last[1]

    def _drawn(self, rng: np.random.Generator) -> list[list[int]]:
        order, count = rng.permutation(len(self._sizes)), len(self.in_order)
        tries = (self._filled(order, choices) for choices in _CHOICES)
        if (batches := next((x for x in tries if len(x) <= count), None)) is None:
            # The given order is unusually tight, so only equal graphs change places.
            other = np.empty_like(order)
            by_size = np.argsort(self._sizes[order], kind="stable")
            other[np.argsort(self._sizes, kind="stable")] = order[by_size]
            batches = [other[batch].tolist() for batch in self.in_order]
        longest = sorted((-len(batch), batch) for batch in batches)
        while len(longest) < count:
            batch = heapq.heappop(longest)[1]
            for half in (batch[::2], batch[1::2]):
                heapq.heappush(longest, (-len(half), half))
        return [longest[number][1] for number in rng.permutation(count)]

    def _filled(self, order: np.ndarray, choices: int) -> list[list[int]]:
        """Each graph joins the first of the last few batches that has room for it."""
        batches: list[list[int]] = []
        room = np.empty(len(order), np.int64)
        for number, size in zip(
            order.tolist(), self._sizes[order].tolist(), strict=True
        ):
            first, end = max(len(batches) - choices, 0), len(batches)
            room[end] = self._max_nodes
            fits = room[first : end + 1] >= size
            fits[-1] = True  # A graph beyond the limit gets a batch of its own.
            if (chosen := first + int(fits.argmax())) == end:
                batches.append([])
            batches[chosen].append(number)
            is_full = len(batches[chosen]) == self._max_graphs
            room[chosen] = -1 if is_full else room[chosen] - size
        return batches
