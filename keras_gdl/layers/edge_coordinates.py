"""What the layers that turn positions into pseudo-coordinates share."""

from collections.abc import Callable
from typing import Any, ClassVar

import tensorflow as tf

from keras_gdl.arguments import check_choice, check_positive
from keras_gdl.layers.base import GraphLayer
from keras_gdl.ops import tensors
from keras_gdl.ops.geometry.coordinates import Geometry


class EdgeCoordinates(GraphLayer):
    # The number of columns that `positions` must have, if it is fixed.
    _columns: ClassVar[int | None] = None
    _convert: ClassVar[Callable[[tf.Tensor, Geometry, str | float], tf.Tensor]]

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
        geometry = Geometry(tensors.size_of(positions), edges, graph_ids)
        offsets = self.widen(geometry.offsets(positions))
        return type(self)._convert(
            -offsets if self.flip else offsets, geometry, self.scale
        )

    def get_config(self) -> dict[str, Any]:
        return self.config_with("scale", "flip")
