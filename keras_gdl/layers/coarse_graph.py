from typing import Any

import tensorflow as tf

from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops.pooling.coarse_graph import coarse_graph


@register
class CoarseGraph(GraphLayer):
    """The graph between clusters: two are linked where their nodes are.

    Loops are dropped. Duplicate edges are merged, and their weights add up. Compute new
    pseudo-coordinates from the pooled positions.

    Call arguments:
        clusters: `[N]` cluster of each node, numbered graph by graph.
        edges: `[E, 2]` rows of `(source, target)`.
        edge_weights: Optional `[E]` similarities.
        graph_ids: Optional `[N]` graph of each node.
        graph_sizes: Optional `[G]` nodes in each graph.

    Returns:
        A dict of `edges`, ordered by target, and the other arguments that were given.

    Example:

    >>> edges = np.array([[0, 1], [0, 2], [1, 2]])
    >>> coarse = gdl.layers.CoarseGraph()(np.array([0, 0, 1]), edges, np.ones(3))
    >>> coarse["edges"].numpy(), coarse["edge_weights"].numpy()
    (array([[0, 1]]), array([2.], dtype=float32))
    """

    def call(
        self,
        clusters: Any,
        edges: Any,
        edge_weights: Any = None,
        graph_ids: Any = None,
        graph_sizes: Any = None,
    ) -> dict[str, tf.Tensor]:
        weights = None if edge_weights is None else self.widen(edge_weights)
        return coarse_graph(clusters, edges, weights, graph_ids, graph_sizes)
