"""What the layers that turn positions into pseudo-coordinates share."""

from typing import Any, ClassVar

import tensorflow as tf

from keras_gdl.arguments import check_choice, check_positive
from keras_gdl.layers.base import GraphLayer
from keras_gdl.ops import tensors
from keras_gdl.ops.geometry.coordinates import Options, edge_coordinates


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

    def call(self, positions: Any, edges: Any, graph_ids: Any = None) -> tf.Tensor:
        positions = tensors.as_positions(positions, self.wide_dtype, self._columns)
        count = tensors.size_of(positions)
        graph_ids = tensors.as_node_indices("graph_ids", graph_ids, count)
        options = Options(self._kind, self.scale, bool(self.flip), self.wide_dtype)
        return edge_coordinates(positions, tensors.as_edges(edges), graph_ids, options)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("scale", "flip")
