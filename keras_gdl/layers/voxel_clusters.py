from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_finite, check_positive, per_axis
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import precision, tensors
from keras_gdl.ops.pooling import voxels


@register
class VoxelClusters(GraphLayer):
    """Clusters the nodes that share a cell, `floor((positions - origin) / size)`.

    Args:
        size: The cells' side: one number, or one for each axis.
        origin: A corner of the grid: one number, or one for each axis. Defaults to each
            graph's lowest corner.

    Call arguments:
        positions: `[N, P]` coordinates.
        graph_ids: Optional `[N]` graph of each node.

    Returns:
        `[N]` cluster of each node. The occupied cells are numbered graph by graph, with
        axis 0 varying fastest.

    Example:

    >>> positions = np.array([[0.0, 0.0], [7.5, 9.0], [0.5, 0.5]])
    >>> gdl.layers.VoxelClusters(size=1.0)(positions).numpy()
    array([0, 1, 0])
    """

    def __init__(
        self,
        size: float | Sequence[float],
        origin: float | Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.size = np.asarray(size).tolist()
        self.origin = np.asarray(origin).tolist()
        for side in np.ravel(size).tolist():
            check_positive("size", side)
        for coordinate in [] if origin is None else np.ravel(origin).tolist():
            check_finite("origin", coordinate)

    def call(self, positions: Any, graph_ids: Any = None) -> tf.Tensor:
        positions = precision.exact_positions("positions", positions)
        positions = tensors.as_positions(positions, self.wide_dtype, None)
        axes = positions.shape[1]
        size = per_axis("size", self.size, axes, "`positions`")
        origin = per_axis("origin", self.origin, axes, "`positions`")
        count = tensors.size_of(positions)
        graph_ids = tensors.as_node_indices("graph_ids", graph_ids, count)
        corner = None if self.origin is None else tf.constant(origin, tf.float64)
        sides = tf.constant(size, tf.float64)
        return voxels.clusters(positions, sides, corner, graph_ids)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("size", "origin")
