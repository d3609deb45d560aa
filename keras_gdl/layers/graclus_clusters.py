from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_integer
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import tensors
from keras_gdl.ops.pooling import graclus

MAX_LEVELS = 31


@register
class GraclusClusters(GraphLayer):
    """Pairs up neighbours by their normalised cut, `w * (1 / d[i] + 1 / d[j])`.

    The matching of Dhillon, Guan and Kulis (2007). In each of at most 16 rounds, the
    nodes that are each other's best choice pair up. Ties go by a fixed hash of the
    nodes' numbers within their graph, so the result is the same on every run and in
    every batch. An edge's direction doesn't matter, and one of weight 0 never pairs.

    Args:
        levels: How often to pair. A cluster has at most `2**levels` nodes.

    Call arguments:
        nodes: `[N, C]` or `[B, N, C]` features, which only tell `N`.
        edges: `[E, 2]` rows of `(source, target)`.
        edge_weights: Optional `[E]` similarities, which default to 1.
        graph_ids: Optional `[N]` graph of each node.

    Returns:
        `[N]` cluster of each node. Clusters are numbered by their first nodes.

    Example:

    >>> edges = np.array([[0, 1], [2, 3]])
    >>> gdl.layers.GraclusClusters()(np.ones((5, 1)), edges).numpy()
    array([0, 0, 1, 1, 2])
    """

    def __init__(self, levels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.levels = check_integer("levels", levels, high=MAX_LEVELS)

    def call(
        self, nodes: Any, edges: Any, edge_weights: Any = None, graph_ids: Any = None
    ) -> tf.Tensor:
        weights = None if edge_weights is None else self.widen(edge_weights)
        count = tensors.count_nodes(nodes)
        edges = tensors.as_edges(edges)
        tensors.check_weights_shape(weights, edges)
        graph_ids = tensors.as_node_indices("graph_ids", graph_ids, count)
        clusters = graclus.clusters(count, edges, weights, graph_ids, self.levels)
        clusters.set_shape([tf.get_static_value(count)])
        return clusters

    def get_config(self) -> dict[str, Any]:
        return self.config_with("levels")
