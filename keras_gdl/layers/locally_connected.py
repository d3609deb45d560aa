from typing import Any, Self

import tensorflow as tf

from keras_gdl.graph.graph import Graph, check_graph
from keras_gdl.layers.base import Convolution, count_channels, register
from keras_gdl.layers.constants import decode_graph, encode_graph
from keras_gdl.ops.spectral import signals
from keras_gdl.ops.spectral.receptive_fields import ReceptiveFields


@register
class LocallyConnected(Convolution):
    """`out[i] = sum over j of nodes[j] @ kernel[(j, i)] + bias[i]`, with no sharing.

    The spatial construction of Bruna et al., "Spectral Networks and Locally Connected
    Networks on Graphs" (ICLR 2014). `j` runs over node `i` itself and its distinct
    sources. `kernel` is `[connections, Cin, Cout]`, ordered by `i` and then by `j`, and
    `bias` is `[N, Cout]`.

    Args:
        filters: The number of output channels.
        graph: The `Graph` whose edges give the neighbourhoods. They are saved with the
            model. Its weights play no part.
        activation: A Keras activation.
        use_bias: Whether to add a bias.
        **kwargs: `kernel_initializer`, `kernel_regularizer`, `kernel_constraint`, the
            same for `bias`, and the arguments of any layer. The kernel starts uniform
            in `±sqrt(3 / (Cin * the mean size of a neighbourhood))`.

    Call arguments:
        nodes: `[N, Cin]` features, or `[B, N, Cin]` for `B` signals.

    Returns:
        `filters` channels for each node.

    Example:

    >>> layer = gdl.layers.LocallyConnected(4, gdl.Graph([[0, 1], [2, 1]]))
    >>> layer(keras.Input((3, 2))).shape, tuple(layer.kernel.shape)
    ((None, 3, 4), (5, 2, 4))
    """

    def __init__(
        self,
        filters: int,
        graph: Graph,
        activation: Any = None,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, activation, use_bias, **kwargs)
        if check_graph(graph).num_nodes == 0:
            raise ValueError("`graph` must have at least one node.")
        self.graph = Graph(graph.edges, num_nodes=graph.num_nodes)
        self._fields = ReceptiveFields(graph.edges, graph.num_nodes)
        self._has_fixed_graph = True

    def build(self, nodes_shape: tuple[int | None, ...]) -> None:
        count, connections = self.graph.num_nodes, self._fields.num_connections
        channels = count_channels("nodes", nodes_shape)
        limit = (3 * count / (connections * channels)) ** 0.5
        self.kernel = self.add_kernel((connections, channels, self.filters), limit)
        self.bias = self.add_bias((count, self.filters))

    def call(self, nodes: Any) -> tf.Tensor:
        nodes = signals.check_channels(self.widen(nodes), self.kernel.shape[1])
        rows = signals.check_count(signals.nodes_first(nodes), self.graph.num_nodes)
        output = self._fields.convolve(rows, self.widen(self.kernel))
        return self.finish(signals.signals_first(output, nodes))

    def get_config(self) -> dict[str, Any]:
        return {**self.config_with(), "graph": encode_graph(self.graph)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "graph": decode_graph(config["graph"])})
