import math

import numpy as np

from keras_gdl.arguments import check_positive
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import BaseTransform


class Jitter(BaseTransform):
    """Adds Gaussian noise to each coordinate of each point.

    Args:
        sigma: Its standard deviation, in the unit of the positions.
        clip: The most that a coordinate may move. By default there is no limit.

    Example:

    >>> cloud = gdl.Graph([], positions=np.zeros((1000, 3)))
    >>> noisy = gdl.transforms.Jitter(0.02)(cloud, np.random.default_rng(0))
    >>> round(float(noisy.positions.std()), 2)
    0.02
    """

    def __init__(self, sigma: float, clip: float | None = None) -> None:
        self.sigma = check_positive("sigma", sigma)
        self.clip = None if clip is None else check_positive("clip", clip)

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        positions, limit = self._positions_of(graph), self.clip or math.inf
        noise = rng.normal(0, self.sigma, positions.shape).clip(-limit, limit)
        return graph.replace(positions=(positions + noise).astype(positions.dtype))
