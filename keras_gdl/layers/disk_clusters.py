from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_positive
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import placement, segments, tensors
from keras_gdl.ops.geometry.points import as_points, for_search
from keras_gdl.ops.pooling.coarse_graph import coarse_graph_ids
from keras_gdl.ops.pooling.disks import disk_clusters


@register
class DiskClusters(GraphLayer):
    """Clusters around centres that lie `radius` apart, as in a Poisson disk sample.

    Only edges no longer than `radius` count. In each of three rounds, a node becomes a
    centre if it outranks its undecided neighbours, which then become members. Those
    that are left become centres too. Each member joins its nearest centre.

    A node's priority is a hash of its edges' lengths. So unlike voxels and farthest
    points, the clusters follow neither the pose, nor the numbering, nor anything far
    away: a tile has those of the whole scan. Only ties, as on a lattice, go by the
    numbering. In training the priorities are random, which augments the data.

    Args:
        radius: The longest distance from a member to its centre.
        seed: Fixes the priorities in training.

    Call arguments:
        positions: `[N, P]` coordinates.
        edges: `[E, 2]` rows of `(source, target)`, as from `NearestEdges`.
        graph_ids: Optional `[N]` graph of each node.
        priorities: Optional `[N]` integers. Pass those of the level before: with new
            ones at each level, a small change would spread further each time.

    Returns:
        A dict of the `[N]` `clusters`, in the order of their centres, and the centres'
        `positions`, `priorities` and, if they were given, `graph_ids`. Unlike means,
        these positions have the same bits in every runtime, and so the same neighbours.

    Example:

    >>> positions = np.array([[0.0], [0.5], [5.0], [5.2]])
    >>> edges = gdl.layers.NearestEdges(2)(positions)
    >>> gdl.layers.DiskClusters(1.0)(positions, edges)["clusters"].numpy()
    array([0, 0, 1, 1])
    """

    def __init__(self, radius: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.radius, self.seed = check_positive("radius", radius), seed
        if not 1e-30 < radius < 1e30:
            raise ValueError(f"`radius` must lie in (1e-30, 1e30). Received: {radius}.")
        self.seed_generator = keras.random.SeedGenerator(seed)

    def call(
        self,
        positions: Any,
        edges: Any,
        graph_ids: Any = None,
        priorities: Any = None,
        training: bool = False,
    ) -> dict[str, tf.Tensor]:
        points = as_points(positions, graph_ids, None, None, self.wide_dtype)
        positions, graph_ids = for_search(points)[:2]
        count = tensors.size_of(positions)
        if training and priorities is None:
            shape = tf.shape(positions)[:1]
            priorities = keras.random.randint(shape, 0, 2**30, seed=self.seed_generator)
        clusters, centres, inherited = disk_clusters(
            positions,
            tensors.as_edges(edges),
            graph_ids,
            tensors.as_node_indices("priorities", priorities, count),
            float(np.float32(self.radius)),  # An ONNX attribute holds no double.
        )
        found = {"clusters": clusters, "priorities": inherited}
        with placement.on_host():  # There the next search takes them.
            found["positions"] = segments.gather(positions, centres)
        if graph_ids is not None:
            found["graph_ids"] = coarse_graph_ids(clusters, graph_ids)
        return found

    def get_config(self) -> dict[str, Any]:
        return self.config_with("radius", "seed")
