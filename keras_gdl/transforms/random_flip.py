from collections.abc import Sequence

import numpy as np

from keras_gdl.arguments import check_share
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import as_axes
from keras_gdl.transforms.linear import LinearTransform


class RandomFlip(LinearTransform):
    """Mirrors a graph, with its `normals`. Its faces stay wound outwards.

    Args:
        axis: The coordinate that changes its sign. Of several, each is drawn apart.
        probability: The chance of each flip.
        vectors: Further arrays to mirror: keys of the graph's data, or `"nodes"`.
        about: The point that stays in place. Defaults to the centroid.

    Example:

    >>> triangle = gdl.Graph.from_mesh(np.eye(3), [[0, 1, 2]])
    >>> mirrored = gdl.transforms.RandomFlip(probability=1, about=0)(triangle)
    >>> mirrored.positions[0].tolist(), mirrored.faces.tolist()
    ([-1.0, 0.0, 0.0], [[2, 1, 0]])
    """

    def __init__(
        self,
        axis: int | Sequence[int] = 0,
        probability: float = 0.5,
        vectors: str | Sequence[str] = (),
        about: float | Sequence[float] | None = None,
    ) -> None:
        self.axis = as_axes(axis)
        self.probability = check_share("probability", probability)
        super().__init__(vectors, about)

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        signs = np.ones(self._positions_of(graph, self.axis).shape[1])
        signs[list(self.axis)] -= 2 * (rng.random(len(self.axis)) < self.probability)
        return self._mapped(graph, np.diag(signs))
