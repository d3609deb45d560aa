import numpy as np

from keras_gdl.arguments import check_positive
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import BaseTransform, centroid
from keras_gdl.transforms.linear import stretched_normals

_WAVES = 8


class RandomWarp(BaseTransform):
    """Bends a graph smoothly, by a sum of random waves. Its `normals` follow.

    Args:
        sigma: How far a coordinate moves, as a standard deviation.
        length: The distance within which points move alike. It must be at least five
            times `sigma`, or space would often fold.

    Example:

    >>> line = gdl.Graph([], positions=np.arange(100.0)[:, None] * [1, 0])
    >>> bent = gdl.transforms.RandomWarp(2, 20)(line, np.random.default_rng(0))
    >>> heights = bent.positions[:, 1]
    >>> bool(np.ptp(heights) > 1), bool(abs(np.diff(heights)).max() < 0.3)
    (True, True)
    """

    def __init__(self, sigma: float, length: float) -> None:
        self.sigma = check_positive("sigma", sigma)
        self.length = check_positive("length", length)
        if length < 5 * sigma:
            raise ValueError(
                "`length` must be at least five times `sigma`. Received: "
                f"sigma={sigma} and length={length}."
            )

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        positions = self._positions_of(graph)
        waves, shifts = rng.normal(size=(2, _WAVES, positions.shape[1]))
        waves /= self.length
        shifts *= self.sigma * (2 / _WAVES) ** 0.5
        phases = (positions - centroid(positions)) @ waves.T
        phases += rng.uniform(0, 2 * np.pi, _WAVES)
        data = dict(graph.node_data)
        if "normals" in data:
            slopes = np.einsum("nw,wi,wj->nij", np.cos(phases), shifts, waves)
            matrices = np.eye(positions.shape[1]) + slopes
            data["normals"] = stretched_normals(data["normals"], matrices)
        moved = positions + np.sin(phases) @ shifts
        return graph.replace(positions=moved.astype(positions.dtype), node_data=data)
