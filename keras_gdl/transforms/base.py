"""What the transforms share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gdl.arguments import check_integer
from keras_gdl.graph.graph import Graph, check_graph


class BaseTransform:
    """Rows move only through `Graph.subgraph`, so labels can always follow them."""

    def __call__(self, graph: Graph, rng: np.random.Generator | None = None) -> Graph:
        return self._apply(check_graph(graph), np.random.default_rng(rng))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={x!r}" for name, x in vars(self).items())
        return f"{type(self).__name__}({arguments})"

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        raise NotImplementedError

    def _positions_of(self, graph: Graph, axes: Sequence[int] = ()) -> np.ndarray:
        if graph.positions is None:
            raise ValueError(
                f"{type(self).__name__} needs a graph with `positions`. Received: "
                f"{graph}."
            )
        for axis in axes:
            check_integer("axis", axis, 0, graph.positions.shape[1] - 1)
        return graph.positions


def as_axes(axis: Any) -> tuple[int, ...]:
    """From one axis or several."""
    axes = [axis] if np.ndim(axis) == 0 else axis
    return tuple(sorted({check_integer("axis", each, low=0) for each in axes}))


def centroid(positions: np.ndarray) -> np.ndarray:
    """In float64, and the origin if there are no points."""
    return positions.sum(axis=0, dtype=np.float64) / max(len(positions), 1)
