from collections.abc import Sequence

import numpy as np

from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import BaseTransform, as_axes, centroid


class Center(BaseTransform):
    """Moves a graph's centroid to the origin.

    A model that reads the positions themselves, and not only their differences, then
    needs the same of whoever serves it.

    Args:
        axis: The axes to move along, such as `(0, 1)` to keep the heights. Defaults to
            all.

    Example:

    >>> pair = gdl.Graph([], positions=[[10, 1], [12, 5]])
    >>> gdl.transforms.Center(axis=0)(pair).positions.tolist()
    [[-1.0, 1.0], [1.0, 5.0]]
    """

    def __init__(self, axis: int | Sequence[int] | None = None) -> None:
        self.axis = None if axis is None else as_axes(axis)

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        positions = self._positions_of(graph, self.axis or ())
        shift = centroid(positions)
        if self.axis is not None:
            shift *= np.isin(np.arange(len(shift)), self.axis)
        return graph.replace(positions=(positions - shift).astype(positions.dtype))
