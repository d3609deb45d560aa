import math
from typing import Any

import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_choice, check_integer
from keras_gdl.layers.base import Convolution, count_channels, register
from keras_gdl.ops import tensors
from keras_gdl.ops.spectral import convolution, multipliers, signals
from keras_gdl.ops.spectral.basis import Basis, check_ranks, parts_of

Shape = tuple[int | None, ...]

# The spline's table grows with its square.
_MAX_KERNEL_SIZE = 1024


@register
class SpectralConv(Convolution):
    """`y[:, o] = V · sum over c of diag(g[:, c, o]) · Vᵀ · M · x[:, c] + bias[o]`.

    The convolution of Bruna et al., "Spectral Networks and Locally Connected Networks
    on Graphs" (ICLR 2014). `V` holds the modes, `g` a multiplier for each, and `M` the
    basis's mass, if it has one. The `N × N` filter is never formed.

    Args:
        filters: The number of output channels.
        kernel_size: With `None`, `kernel` is `g` itself, `[d, Cin, Cout]`. With `q`, up
            to 1,024, it is `[q, Cin, Cout]`, and `g` is the not-a-knot cubic spline
            through these evenly spaced points. Smooth multipliers make local filters.
        over: Whether the spline runs over the modes' `"index"`, or their
            `"eigenvalue"`. The latter doesn't depend on the basis inside an eigenspace.
        activation: A Keras activation.
        use_bias: Whether to add a bias.
        eigenvalue_range: With `over="eigenvalue"`, the `(low, high)` eigenvalues of the
            first and last point; `g` is constant beyond them. Defaults to the ends of
            each basis. Fix it to make `g` the same function on every graph.
        **kwargs: `kernel_initializer`, `kernel_regularizer`, `kernel_constraint`, the
            same for `bias`, and the arguments of any layer. The kernel starts uniform
            in `±sqrt(3 / Cin)`, which keeps a signal's energy.

    Call arguments:
        nodes: `[N, Cin]` features, or `[B, N, Cin]` for `B` signals on one graph.
        basis: `{"values": [d], "vectors": [N, d]}`, from `FixedSpectrum`, from
            `LaplacianSpectrum` or from the model's inputs; or a spectrum itself. A
            surface's has `"mass": [N]` too.
        graph_sizes: Optional `[G]` nodes in each graph. `values` is then `[G, d]`, and
            each graph's rows of `vectors` are its own basis.

    Returns:
        `filters` channels for each node.

    Example:

    >>> x = keras.Input((64, 3))
    >>> grid = gdl.Graph.from_grid((8, 8), radius=1)
    >>> basis = gdl.layers.FixedSpectrum(gdl.spectrum(grid))(x)
    >>> layer = gdl.layers.SpectralConv(16, kernel_size=6, over="eigenvalue")
    >>> layer(x, basis).shape, tuple(layer.kernel.shape)
    ((None, 64, 16), (6, 3, 16))
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | None = None,
        over: str = "index",
        activation: Any = None,
        use_bias: bool = True,
        *,
        eigenvalue_range: tuple[float, float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, activation, use_bias, **kwargs)
        if kernel_size is not None:
            kernel_size = check_integer("kernel_size", kernel_size, 1, _MAX_KERNEL_SIZE)
        self.kernel_size = kernel_size
        self.over = check_choice("over", over, ("index", "eigenvalue"))
        if over == "eigenvalue" and kernel_size is None:
            raise ValueError(
                'over="eigenvalue" needs a `kernel_size`. Without one there is no '
                "spline, and each mode has a multiplier of its own."
            )
        self.eigenvalue_range = _check_range(eigenvalue_range, over)

    def build(
        self, nodes_shape: Shape, basis_shape: Any, graph_sizes_shape: Any = None
    ) -> None:
        values, vectors, _ = parts_of(basis_shape)
        check_ranks(values, vectors, is_batch=graph_sizes_shape is not None)
        size = self.kernel_size or vectors[1] or values[-1]
        if size is None:
            raise ValueError(
                "Free multipliers need a known number of modes. Received: `vectors` of "
                f"shape {vectors}. Fix the number of modes, or set `kernel_size`."
            )
        channels = count_channels("nodes", nodes_shape)
        shape = (size, channels, self.filters)
        self.kernel = self.add_kernel(shape, (3 / channels) ** 0.5)
        self.bias = self.add_bias((self.filters,))
        self._has_fixed_graph = graph_sizes_shape is None and vectors[0] is not None

    def call(self, nodes: Any, basis: Any, graph_sizes: Any = None) -> tf.Tensor:
        nodes = signals.check_channels(self.widen(nodes), self.kernel.shape[1])
        basis = Basis.checked(basis, graph_sizes, nodes.dtype)
        kernel, positions = self.widen(self.kernel), None
        if self.kernel_size is None:
            kernel = tensors.check_rows("kernel", kernel, basis.modes, "mode")
        elif self.over == "index":
            spanned = basis.own_modes()
            positions = multipliers.index_positions(basis.modes, spanned, nodes.dtype)
        else:
            ends = self.eigenvalue_range
            positions = multipliers.eigenvalue_positions(basis.values, ends)
        rows = convolution.convolve(
            signals.nodes_first(nodes), basis, kernel, positions
        )
        return self.finish(signals.signals_first(rows, nodes))

    def get_config(self) -> dict[str, Any]:
        return self.config_with("kernel_size", "over", "eigenvalue_range")


def _check_range(ends: Any, over: str) -> tuple[float, float] | None:
    if ends is None:
        return None
    is_range = np.shape(ends) == (2,) and -math.inf < ends[0] < ends[1] < math.inf
    if over != "eigenvalue" or not is_range:
        raise ValueError(
            '`eigenvalue_range` needs over="eigenvalue", and must be two finite '
            f"numbers in ascending order. Received: {ends!r} with over={over!r}."
        )
    return float(ends[0]), float(ends[1])
