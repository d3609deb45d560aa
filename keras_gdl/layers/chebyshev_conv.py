from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_integer, check_positive
from keras_gdl.layers.base import Convolution, count_channels, register
from keras_gdl.ops import tensors
from keras_gdl.ops.reach import Reach
from keras_gdl.ops.spectral import chebyshev, signals
from keras_gdl.ops.spectral.laplacian import WeightedGraph


@register
class ChebyshevConv(Convolution):
    """`out = sum over k of T_k(2L / lambda_max - I) @ nodes @ kernel[k] + bias`.

    The convolution of Defferrard et al., "Convolutional Neural Networks on Graphs with
    Fast Localized Spectral Filtering" (NeurIPS 2016). `T_k` is a Chebyshev polynomial,
    and `L` the symmetric Laplacian, in which an isolated node's row is 0. It needs no
    basis, so it serves batches of different graphs.

    Args:
        filters: The number of output channels.
        kernel_size: The number of terms. The filter reaches `kernel_size - 1` hops.
        activation: A Keras activation.
        use_bias: Whether to add a bias.
        lambda_max: At least the largest eigenvalue of `L`, which never exceeds 2.
        **kwargs: `kernel_initializer`, `kernel_regularizer`, `kernel_constraint`, the
            same for `bias`, and the arguments of any layer. The kernel starts uniform
            in `±sqrt(3 / (kernel_size * Cin))`.

    Call arguments:
        nodes: `[N, Cin]` features, or `[B, N, Cin]` for `B` signals on one graph.
        edges: `[E, 2]` rows of `(source, target)`. Where a link lacks its reverse, `D`
            holds the in-degrees, and a node of in-degree 0 counts as isolated.
        edge_weights: Optional `[E]` weights that are not negative. They get gradients.

    Returns:
        `filters` channels for each node.

    Example:

    >>> nodes, edges = np.ones((3, 8)), np.array([[0, 1], [1, 0], [1, 2], [2, 1]])
    >>> layer = gdl.layers.ChebyshevConv(16, kernel_size=3)
    >>> tuple(layer(nodes, edges).shape), tuple(layer.kernel.shape)
    ((3, 16), (3, 8, 16))
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int,
        activation: Any = None,
        use_bias: bool = True,
        lambda_max: float = 2.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, activation, use_bias, **kwargs)
        self.kernel_size = check_integer("kernel_size", kernel_size)
        self.lambda_max = check_positive("lambda_max", lambda_max)

    def build(self, nodes_shape: tuple[int | None, ...]) -> None:
        size, channels = self.kernel_size, count_channels("nodes", nodes_shape)
        shape = (size, channels, self.filters)
        self.kernel = self.add_kernel(shape, (3 / (size * channels)) ** 0.5)
        self.bias = self.add_bias((self.filters,))

    def call(self, nodes: Any, edges: Any, edge_weights: Any = None) -> tf.Tensor:
        nodes = signals.check_channels(self.widen(nodes), self.kernel.shape[1])
        count = tensors.count_nodes(nodes)
        graph = WeightedGraph.checked(count, edges, edge_weights, nodes.dtype)
        output = chebyshev.convolve(
            signals.nodes_first(nodes), graph, self.widen(self.kernel), self.lambda_max
        )
        return self.finish(signals.signals_first(output, nodes))

    def _reach(self) -> Reach:
        # The last hop gives the degrees of the farthest nodes.
        return Reach(self.kernel_size)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("kernel_size", "lambda_max")
