"""What the layers that turn positions into pseudo-coordinates share."""

from typing import Any, ClassVar

import tensorflow as tf

from keras_gdl.arguments import check_choice, check_positive
from keras_gdl.layers.base import GraphLayer
from keras_gdl.ops import placement, tensors
from keras_gdl.ops.geometry.coordinates import as_one_graph, edge_coordinates
from keras_gdl.ops.geometry.points import as_points
from keras_gdl.ops.reach import Reach


class EdgeCoordinates(GraphLayer):
    # The number of columns that `positions` must have, if it is fixed.
    _columns: ClassVar[int | None] = None
    _kind: ClassVar[str]

    def __init__(
        self, scale: str | float = "graph", flip: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.scale = (
            check_choice("scale", scale, ("graph", "node"))
            if isinstance(scale, str)
            else check_positive("scale", scale)
        )
        self.flip = flip

    def call(
        self,
        positions: Any,
        edges: Any,
        graph_ids: Any = None,
        targets: Any = None,
        target_ids: Any = None,
    ) -> tf.Tensor:
        dtype, edges = self.wide_dtype, tensors.as_edges(edges)
        points = as_points(
            positions, graph_ids, targets, target_ids, dtype, self._columns
        )
        positions, ids = points[:2]
        if targets is not None:
            if self.scale == "graph" and graph_ids is not None and target_ids is None:
                raise ValueError(
                    'With `targets`, scale="graph" needs `target_ids` to tell the '
                    "graphs apart. Received: only `graph_ids`."
                )
            positions, edges, ids = placement.computed_once(
                as_one_graph, points._replace(graph_ids=None), edges
            )
        scale, divisor = (
            (self.scale, 1) if isinstance(self.scale, str) else ("fixed", self.scale)
        )
        pseudo = edge_coordinates(
            positions, edges, ids, self._kind, scale, divisor, int(self.flip), dtype
        )
        pseudo.set_shape([None, 1 if self._kind == "distance" else positions.shape[1]])
        return pseudo

    def _reach(self) -> Reach:
        whole = (
            f"{self._title} divides by the whole graph's longest edge. Give it a fixed "
            "`scale`, or store `pseudo` on the graph."
        )
        return Reach(whole=whole if self.scale == "graph" else None)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("scale", "flip")
