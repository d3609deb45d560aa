from collections.abc import Sequence

import numpy as np

from keras_gdl.arguments import check_positive
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.linear import LinearTransform


class RandomScale(LinearTransform):
    """Scales a graph. Its `normals` keep their length, and stay perpendicular.

    Args:
        low: The smallest factor.
        high: The largest. Between the two, the factor's logarithm is uniform.
        per_axis: Whether each axis gets a factor of its own.
        vectors: Further arrays that scale, such as displacements: keys of the graph's
            data, or `"nodes"`.
        about: The point that stays in place. Defaults to the centroid.

    Example:

    >>> line = gdl.Graph([], positions=[[0.0], [2.0]])
    >>> gdl.transforms.RandomScale(2, 2)(line).positions.tolist()
    [[-1.0], [3.0]]
    """

    def __init__(
        self,
        low: float = 0.8,
        high: float = 1.25,
        per_axis: bool = False,
        vectors: str | Sequence[str] = (),
        about: float | Sequence[float] | None = None,
    ) -> None:
        self.low, self.high = check_positive("low", low), check_positive("high", high)
        if low > high:
            raise ValueError(
                f"`low` must be at most `high`. Received: {low} and {high}."
            )
        self.per_axis = per_axis
        super().__init__(vectors, about)

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        dimensions = self._positions_of(graph).shape[1]
        shares = rng.random(dimensions if self.per_axis else 1)
        factors = self.low * (self.high / self.low) ** shares
        return self._mapped(graph, np.eye(dimensions) * factors)
