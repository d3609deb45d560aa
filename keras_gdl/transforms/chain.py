"""A dataset's `transform` argument, as one function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import BaseTransform

Transform = Callable[[Graph, np.random.Generator], Graph]


class Chain:
    """Applies transforms in turn. It is false if there are none."""

    def __init__(self, transform: Transform | Sequence[Transform] | None) -> None:
        given = [] if transform is None else transform
        self._steps: list[Any] = [given]
        if isinstance(given, list | tuple):
            self._steps = list(given)
        for step in self._steps:
            if not callable(step) or isinstance(step, type):
                cure = " Make an instance of it." if isinstance(step, type) else ""
                raise TypeError(
                    "`transform` must be a function `(graph, rng) -> Graph`, or a list "
                    f"of them. Received: {step!r:.200}.{cure}"
                )
        # Then no class is renumbered.
        self.is_ours = all(isinstance(step, BaseTransform) for step in self._steps)

    def __bool__(self) -> bool:
        return bool(self._steps)

    def __call__(self, graph: Graph, rng: np.random.Generator) -> Graph:
        for step in self._steps:
            graph = step(graph, rng)
            if not isinstance(graph, Graph):
                raise TypeError(
                    f"`transform` must return a Graph, not {type(graph).__name__}."
                )
        return graph
