from typing import Any

import keras

from keras_gdl.layers.base import register
from keras_gdl.layers.base_spline_conv import BaseSplineConv
from keras_gdl.ops.spline.layout import Closed, KernelSize


@register
class SeparableSplineConv(BaseSplineConv):
    """`out = depthwise(nodes) @ pointwise_kernel + nodes @ root_kernel + bias`.

    `depthwise` is a `DepthwiseSplineConv` with this layer's `kernel` alone, which is
    `[prod(kernel_size), Cin]`. A node takes two matrix products, where `SplineConv`
    takes one for each control point that its edges use. At the same width it has far
    fewer weights and learns less, so spend the time that it saves on width or depth.

    Args:
        filters: The number of output channels.
        kernel_size: Control points per axis: one integer, or one for each axis.
        degree: The B-splines' degree, 1 to 7.
        closed: Whether an axis is periodic: one value, or one for each axis.
        aggregation: `"mean"`, `"sum"` or `"max"`, before the pointwise product. A node
            without edges gets 0.
        use_root: Whether to add the node's own features times `root_kernel`.
        activation: A Keras activation.
        use_bias: Whether to add a bias.
        pointwise_initializer: Defaults to uniform in `±1 / sqrt(Cin)`.
        pointwise_regularizer: A Keras regularizer for `pointwise_kernel`.
        pointwise_constraint: A Keras constraint for `pointwise_kernel`.
        **kwargs: The initializers, regularizers and constraints of `SplineConv`, and
            the arguments of any layer. `kernel` starts uniform in `±1`.

    Call arguments:
        nodes: `[N, Cin]` features, or `[B, N, Cin]` for `B` signals on one graph.
        edges: `[E, 2]` rows of `(source, target)`.
        pseudo: `[E, D]` or `[E]` coordinates in `[0, 1]`, with `D` up to 5.
        targets: Optional `[M, C]` or `[B, M, C]` features of a bipartite graph's
            targets, as for `SplineConv`.

    Returns:
        `filters` channels for each node, or for each of `targets`.

    Example:

    >>> nodes, edges = np.ones((3, 8)), np.array([[0, 1], [2, 1]])
    >>> layer = gdl.layers.SeparableSplineConv(16, kernel_size=5, activation="relu")
    >>> output = layer(nodes, edges, np.array([[0.1, 0.9], [0.5, 0.3]]))
    >>> [tuple(x.shape) for x in (output, layer.kernel, layer.pointwise_kernel)]
    [(3, 16), (25, 8), (8, 16)]
    """

    def __init__(
        self,
        filters: int,
        kernel_size: KernelSize,
        degree: int = 1,
        closed: Closed = False,
        aggregation: str = "mean",
        use_root: bool = True,
        activation: Any = None,
        use_bias: bool = True,
        *,
        pointwise_initializer: Any = None,
        pointwise_regularizer: Any = None,
        pointwise_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        options = degree, closed, aggregation, use_root, activation, use_bias
        super().__init__(filters, kernel_size, *options, **kwargs)
        self.pointwise_initializer = keras.initializers.get(pointwise_initializer)
        self.pointwise_regularizer = keras.regularizers.get(pointwise_regularizer)
        self.pointwise_constraint = keras.constraints.get(pointwise_constraint)

    def _add_kernels(self, points: int, channels: int, roots: int) -> None:
        self.kernel = self._add_depthwise_kernel(points, channels)
        shape = channels, self.filters
        self.pointwise_kernel = self.add_kernel(shape, channels**-0.5, "pointwise")
        if self.use_root:
            self.root_kernel = self.add_kernel(
                (roots, self.filters), roots**-0.5, "root"
            )

    def config_with(self, *names: str) -> dict[str, Any]:
        options = "initializer", "regularizer", "constraint"
        return super().config_with(*names, *(f"pointwise_{x}" for x in options))
