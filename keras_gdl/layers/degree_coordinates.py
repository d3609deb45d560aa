from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_choice
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import tensors
from keras_gdl.ops.geometry import coordinates


@register
class DegreeCoordinates(GraphLayer):
    """Pseudo-coordinates without positions: an in-degree over the graph's largest.

    Args:
        of: Whose in-degree an edge gets: its `"source"`'s or its `"target"`'s.

    Call arguments:
        nodes: `[N, C]` or `[B, N, C]` features, which only tell `N`.
        edges: `[E, 2]` rows of `(source, target)`.
        graph_ids: Optional `[N]` graph of each node.

    Returns:
        `[E, 1]` values in `[0, 1]`.

    Example:

    >>> edges = np.array([[0, 1], [2, 1], [1, 0]])
    >>> gdl.layers.DegreeCoordinates()(np.ones((3, 1)), edges).numpy()
    array([[0.5], [0. ], [1. ]], dtype=float32)
    """

    def __init__(self, of: str = "source", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.of = check_choice("of", of, ("source", "target"))

    def call(self, nodes: Any, edges: Any, graph_ids: Any = None) -> tf.Tensor:
        count, edges = tensors.count_nodes(nodes), tensors.as_edges(edges)
        graph_ids = tensors.as_node_indices("graph_ids", graph_ids, count)
        return coordinates.degree(count, edges, graph_ids, self.of, self.wide_dtype)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("of")
