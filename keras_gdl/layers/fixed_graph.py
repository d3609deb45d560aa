from typing import Any, Self

import tensorflow as tf

from keras_gdl.graph.batch import join_graphs
from keras_gdl.graph.graph import Graph, check_graph
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.layers.constants import decode_graph, encode_graph


@register
class FixedGraph(GraphLayer):
    """One constant graph's tensors, for models whose input is `[B, N, C]` signals.

    The graph is saved and exported with the model.

    Args:
        graph: A `Graph`.

    Call arguments:
        x: Any tensor of the model, usually its input. Its values aren't used.

    Returns:
        A dict like a batch of this one graph, with static sizes: `nodes`, `edges`,
        `graph_ids`, `graph_sizes`, and every other array that the graph has.

    Example:

    >>> signals = keras.Input((9, 1))
    >>> grid = gdl.layers.FixedGraph(gdl.Graph.from_grid((3, 3), 1))(signals)
    >>> pseudo = gdl.layers.Cartesian()(grid["positions"], grid["edges"])
    >>> gdl.layers.SplineConv(8, 3)(signals, grid["edges"], pseudo).shape
    (None, 9, 8)
    """

    _takes_nodes = False

    def __init__(self, graph: Graph, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.graph = check_graph(graph)

    def call(self, x: Any) -> dict[str, tf.Tensor]:
        arrays = join_graphs([self.graph], [0], self.wide_dtype.name)
        return {name: tf.constant(array) for name, array in arrays.items()}

    def get_config(self) -> dict[str, Any]:
        return {**self.config_with(), "graph": encode_graph(self.graph)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "graph": decode_graph(config["graph"])})
