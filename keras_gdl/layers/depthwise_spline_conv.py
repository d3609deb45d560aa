from typing import Any

from keras_gdl.layers.base import register
from keras_gdl.layers.base_spline_conv import BaseSplineConv
from keras_gdl.ops.spline.layout import Closed, KernelSize


@register
class DepthwiseSplineConv(BaseSplineConv):
    """`out[i] = aggregate(nodes[j] * g(pseudo)) + nodes[i] * root_kernel + bias`.

    A `SplineConv` whose matrices are diagonal, so that it filters each channel by
    itself. `kernel` is `[prod(kernel_size), C]`, and `root_kernel` is `[C]`. Mix the
    channels with `Dense` layers around it, or use `SeparableSplineConv`.

    Args:
        kernel_size: Control points per axis: one integer, or one for each axis.
        degree: The B-splines' degree, 1 to 7.
        closed: Whether an axis is periodic: one value, or one for each axis.
        aggregation: `"mean"`, `"sum"` or `"max"`. A node without edges gets 0.
        use_root: Whether to add the node's own features times `root_kernel`.
        activation: A Keras activation.
        use_bias: Whether to add a bias.
        **kwargs: The initializers, regularizers and constraints of `SplineConv`, and
            the arguments of any layer. Both kernels start uniform in `±1`.

    Call arguments:
        nodes: `[N, C]` features, or `[B, N, C]` for `B` signals on one graph.
        edges: `[E, 2]` rows of `(source, target)`.
        pseudo: `[E, D]` or `[E]` coordinates in `[0, 1]`, with `D` up to 5.
        targets: Optional `[M, C]` or `[B, M, C]` features of a bipartite graph's
            targets, as for `SplineConv`.

    Returns:
        `C` channels for each node, or for each of `targets`.

    Example:

    >>> nodes, edges = np.ones((3, 8)), np.array([[0, 1], [2, 1]])
    >>> layer = gdl.layers.DepthwiseSplineConv(kernel_size=5)
    >>> output = layer(nodes, edges, np.array([[0.1, 0.9], [0.5, 0.3]]))
    >>> tuple(output.shape), tuple(layer.kernel.shape)
    ((3, 8), (25, 8))
    """

    def __init__(
        self,
        kernel_size: KernelSize,
        degree: int = 1,
        closed: Closed = False,
        aggregation: str = "mean",
        use_root: bool = True,
        activation: Any = None,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        options = degree, closed, aggregation, use_root, activation, use_bias
        super().__init__(1, kernel_size, *options, **kwargs)
        del self.filters  # The input decides.

    def _add_kernels(self, points: int, channels: int, roots: int) -> None:
        if roots != channels:
            raise ValueError(
                "A depthwise root term needs `targets` with as many channels as "
                f"`nodes`. Received: {roots} and {channels}. Pass use_root=False, or "
                "use `SeparableSplineConv`."
            )
        self.kernel = self._add_depthwise_kernel(points, channels)
        if self.use_root:
            self.root_kernel = self.add_kernel((channels,), 1.0, "root")

    def _count_filters(self, channels: int) -> int:
        return channels
