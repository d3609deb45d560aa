from keras_gdl.layers.base import register
from keras_gdl.layers.base_spline_conv import BaseSplineConv


@register
class SplineConv(BaseSplineConv):
    """`out[i] = aggregate(nodes[j] @ g(pseudo)) + nodes[i] @ root_kernel + bias`.

    The convolution of Fey et al., "SplineCNN" (CVPR 2018). It aggregates over the edges
    `(j, i)`. The continuous kernel `g(u)` is the sum over control points `p` of
    `B_p(u) * kernel[p]`, where `B` is a tensor-product B-spline basis.

    Args:
        filters: The number of output channels.
        kernel_size: Control points per axis: one integer, or one for each axis.
        degree: The B-splines' degree, 1 to 7.
        closed: Whether an axis is periodic, as an angle is: one value, or one for each
            axis. An open axis clamps coordinates to `[0, 1]`; a closed one wraps them.
        aggregation: `"mean"`, `"sum"` or `"max"`. A node without edges gets 0.
        use_root: Whether to add the node's own features times `root_kernel`.
        activation: A Keras activation.
        use_bias: Whether to add a bias.
        root_initializer: Defaults to uniform in `±1 / sqrt(Cin)`.
        root_regularizer: A Keras regularizer for `root_kernel`.
        root_constraint: A Keras constraint for `root_kernel`.
        **kwargs: `kernel_initializer`, `kernel_regularizer`, `kernel_constraint`, the
            same for `bias`, and the arguments of any layer. The kernel starts uniform
            in `±1 / sqrt(prod(kernel_size) * Cin)`.

    Call arguments:
        nodes: `[N, Cin]` features, or `[B, N, Cin]` for `B` signals on one graph.
        edges: `[E, 2]` rows of `(source, target)`.
        pseudo: `[E, D]` or `[E]` coordinates in `[0, 1]`, with `D` up to 5.
        targets: Optional `[M, C]` or `[B, M, C]` features of a bipartite graph's
            targets. Column 1 of `edges` indexes them, and they feed the root term.

    Returns:
        `filters` channels for each node, or for each of `targets`.

    Example:

    >>> nodes, edges = np.ones((3, 8)), np.array([[0, 1], [2, 1]])
    >>> pseudo = np.array([[0.1, 0.9], [0.5, 0.3]])
    >>> layer = gdl.layers.SplineConv(16, kernel_size=5, activation="elu")
    >>> tuple(layer(nodes, edges, pseudo).shape), tuple(layer.kernel.shape)
    ((3, 16), (25, 8, 16))
    """

    def _add_kernels(self, points: int, channels: int, roots: int) -> None:
        shape = points, channels, self.filters
        self.kernel = self.add_kernel(shape, (points * channels) ** -0.5)
        if self.use_root:
            self.root_kernel = self.add_kernel(
                (roots, self.filters), roots**-0.5, "root"
            )
