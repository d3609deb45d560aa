import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_choice, check_integer
from keras_gdl.graph.spectrum import Spectrum
from keras_gdl.layers.base import Convolution, count_channels, register
from keras_gdl.ops import tensors
from keras_gdl.ops.spectral import multipliers, signals

Shape = tuple[int | None, ...]

# The spline's table grows with its square.
_MAX_KERNEL_SIZE = 1024


@register
class SpectralConv(Convolution):
    """`y[:, o] = V · sum over c of diag(g[:, c, o]) · Vᵀ · x[:, c] + bias[o]`.

    The convolution of Bruna et al., "Spectral Networks and Locally Connected Networks
    on Graphs" (ICLR 2014). `V` holds the modes, and `g` a multiplier for each. The `N ×
    N` filter is never formed.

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
            `LaplacianSpectrum` or from the model's inputs; or a `Spectrum`.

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

    def build(self, nodes_shape: Shape, basis_shape: Any) -> None:
        values, vectors = _parts(basis_shape)
        _check_ranks(values, vectors)
        size = self.kernel_size or vectors[1] or values[0]
        if size is None:
            raise ValueError(
                "Free multipliers need a known number of modes. Received: `vectors` of "
                f"shape {vectors}. Fix the number of modes, or set `kernel_size`."
            )
        channels = count_channels("nodes", nodes_shape)
        shape = (size, channels, self.filters)
        self.kernel = self.add_kernel(shape, (3 / channels) ** 0.5)
        self.bias = self.add_bias((self.filters,))

    def call(self, nodes: Any, basis: Any) -> tf.Tensor:
        nodes = signals.check_channels(self.widen(nodes), self.kernel)
        values, vectors = map(self.widen, _parts(basis))
        _check_ranks(values.shape, vectors.shape)
        count, modes = (tensors.size_of(vectors, axis) for axis in (0, 1))
        values = tensors.check_rows("values", values, modes, "mode")
        rows = signals.check_count(signals.nodes_first(nodes), count)
        output = multipliers.convolve(rows, vectors, self._multipliers(values, modes))
        return self.finish(signals.signals_first(output, nodes))

    def _multipliers(self, values: tf.Tensor, modes: tensors.Size) -> tf.Tensor:
        kernel = self.widen(self.kernel)
        if self.kernel_size is None:
            return tensors.check_rows("kernel", kernel, modes, "mode")
        if self.over == "index":
            positions = multipliers.index_positions(modes, kernel.dtype)
        else:
            positions = multipliers.eigenvalue_positions(values, self.eigenvalue_range)
        return multipliers.interpolate(kernel, positions)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("kernel_size", "over", "eigenvalue_range")


def _parts(basis: Any) -> tuple[Any, Any]:
    """The values and vectors of a basis, or of its shape."""
    if isinstance(basis, Spectrum):
        return basis
    if not isinstance(basis, Mapping) or not {"values", "vectors"} <= basis.keys():
        raise ValueError(
            '`basis` must be a dict with "values" and "vectors", as `FixedSpectrum` '
            "and `LaplacianSpectrum` return it."
        )
    return basis["values"], basis["vectors"]


def _check_ranks(values: Shape, vectors: Shape) -> None:
    tensors.check_rank("values", values, {1: "[modes]"})
    tensors.check_rank("vectors", vectors, {2: "[num_nodes, modes]"})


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
