import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gdl.arguments import check_positive, per_axis
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import BaseTransform


class RandomCrop(BaseTransform):
    """Keeps the nodes in a box around a random one, with their edges, faces and data.

    The box is moved inside the graph's bounds, and is never empty. It takes time that
    follows the whole graph: for large scans, use a `TiledDataset`.

    Args:
        size: The box's side, or one for each axis. None leaves an axis whole.

    Example:

    >>> grid = gdl.Graph.from_grid((10, 10))
    >>> gdl.transforms.RandomCrop([2.5, None])(grid).num_nodes
    30
    """

    def __init__(self, size: float | Sequence[float | None]) -> None:
        self.size: Any = (
            [None if side is None else check_positive("size", side) for side in size]
            if isinstance(size, Sequence | np.ndarray)
            else check_positive("size", size)
        )

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        positions = self._positions_of(graph)
        sides = per_axis("size", self.size, positions.shape[1], "`positions`")
        if not graph.num_nodes:
            return graph
        half = np.array([side or math.inf for side in sides]) / 2
        # From the chosen node, which rounding then can't put outside.
        offsets = positions - positions[rng.integers(graph.num_nodes)]
        before, after = -offsets.min(axis=0), offsets.max(axis=0)
        low = -np.maximum(half, 2 * half - after)
        high = np.maximum(half, 2 * half - before)
        return graph.subgraph(((offsets >= low) & (offsets <= high)).all(axis=1))
