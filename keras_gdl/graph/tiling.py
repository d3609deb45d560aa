"""Square columns of a large scan, at a cost that follows their size."""

import numpy as np

from keras_gdl.files.contents import ranges
from keras_gdl.graph.graph import Graph

# Points read at a time, so that temporary arrays stay small.
_CHUNK = 2**20
# Along a tile's side, margins included. Finer ones would hold fewer needless points.
_CELLS = 8
# Along the scan's side. Two such numbers fit into one int64 key.
_MOST_TILES = 2**27


class Tiling:
    """A grid of tiles over the first two axes, centred on the scan.

    Places count in tiles from the grid's corner. The points are sorted once by small
    cells, and only cells and tiles that hold points are stored: a stray point far away
    costs one of each.
    """

    def __init__(self, graph: Graph, size: float, margin: float) -> None:
        assert graph.positions is not None
        self.graph, self._points = graph, graph.positions[:, :2]
        self._size, self._margin = size, margin / size
        low = np.array([column.min() for column in self._points.T], float)
        extent = np.array([column.max() for column in self._points.T], float) - low
        if extent.max() / size > _MOST_TILES:
            raise ValueError(
                f"`size` must cut a scan into at most {_MOST_TILES:,} tiles along an "
                f"axis. Received: {size}, for a scan that is {extent.max():g} wide."
            )
        self._shape = np.maximum(np.ceil(extent / size), 1)
        self._corner = low - (self._shape * size - extent) / 2
        self._cell = (1 + 2 * self._margin) / _CELLS

        keys = np.empty(graph.num_nodes, np.int64)
        self._fill(keys, 1)
        tiles, self.counts = _runs(np.sort(keys))
        # `[T, 2]` places of the tiles that hold points. `counts` tells how many.
        self.tiles = np.stack([tiles >> 32, tiles & (2**32 - 1)], axis=1)
        self._fill(keys, self._cell)
        self._by_cell = _Groups(keys)
        self._edges = _Groups(graph.edges[:, 1])
        self._faces = None if graph.faces is None else _Groups(graph.faces[:, 0])

    def farthest(self) -> int:
        """The number of the tile that lies farthest from the origin."""
        centres = self._corner + (self.tiles + 0.5) * self._size
        return int(np.abs(centres).max(axis=1).argmax())

    def near(self, place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random place, up to half a tile away.

        One of these for each tile covers each point once on average. A tile at the
        scan's border moves outwards by less, so that it doesn't become a sliver.
        """
        shift = rng.uniform(-0.5, 0.5, 2) * (self._shape > 1)
        is_outwards = (place + shift < 0) | (place + shift > self._shape - 1)
        return place + np.where(is_outwards, shift / 4, shift)

    def rows(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tile's points in the scan's order, and which lie in its margin."""
        low, high = place - self._margin, place + 1 + self._margin
        first, last = (np.maximum(x // self._cell, 0).astype(int) for x in (low, high))
        columns = np.arange(first[0], last[0] + 1) << 32
        rows = self._by_cell.between(columns | first[1], columns | last[1])
        u, v = self._places(self._points[rows]).T

        def within(low: np.ndarray, high: np.ndarray) -> np.ndarray:
            return (u >= low[0]) & (u < high[0]) & (v >= low[1]) & (v < high[1])

        is_inside = within(low, high)
        return rows[is_inside], ~within(place, place + 1)[is_inside]

    def part(self, rows: np.ndarray) -> Graph:
        """`Graph.subgraph` of ascending rows, without a look at the rest."""

        def among(groups: _Groups, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = groups.between(rows, rows) if len(table) else rows[:0]
            nodes = table[found]
            numbers = np.searchsorted(rows, nodes)
            is_whole = (rows.take(numbers, mode="clip") == nodes).all(axis=1)
            return found[is_whole], numbers[is_whole]

        faces = self.graph.faces
        if self._faces is not None and faces is not None:
            faces = among(self._faces, faces)[1]
        return self.graph._part(rows, *among(self._edges, self.graph.edges), faces)

    def _places(self, points: np.ndarray) -> np.ndarray:
        """Points on the grid's far border belong to the last tile."""
        places = (points - self._corner) / self._size
        return places.clip(0, np.nextafter(self._shape, 0), out=places)

    def _fill(self, keys: np.ndarray, side: float) -> None:
        """With each point's square of that side."""
        for start in range(0, len(keys), _CHUNK):
            places = self._places(self._points[start : start + _CHUNK])
            squares = (places // side).astype(np.int64)
            keys[start : start + _CHUNK] = squares[:, 0] << 32 | squares[:, 1]


class _Groups:
    """The rows of a table, by a key of each."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = np.argsort(keys).astype(np.min_scalar_type(len(keys)))
        self._keys, counts = _runs(keys[self._order])
        self._starts = np.concatenate([[0], np.cumsum(counts)])

    def between(self, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
        """The ascending rows whose keys lie in one of these closed ranges."""
        starts = self._starts[np.searchsorted(self._keys, firsts)]
        ends = self._starts[np.searchsorted(self._keys, lasts, side="right")]
        return np.sort(self._order[ranges(starts, ends - starts)]).astype(np.int64)


def _runs(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and how often each occurs."""
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_new)
    return ordered[starts], np.diff(starts, append=len(ordered))
