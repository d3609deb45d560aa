from typing import Any

import keras
import tensorflow as tf

from keras_gdl.layers.base import GraphLayer, count_channels, register
from keras_gdl.ops.spectral import heat, signals
from keras_gdl.ops.spectral.basis import Basis


@register
class HeatDiffusion(GraphLayer):
    """`y[:, c] = V · exp(-λ · times[c]) · Vᵀ · M · x[:, c]`.

    The learned diffusion of Sharp et al., "DiffusionNet" (ACM TOG 2022). Each channel
    spreads over the surface for a time of its own, and so over a distance of about
    `2 sqrt(time)`. Put `Dense` layers between several of these. The result doesn't
    depend on the vectors' signs, nor on their choice within an eigenspace.

    Args:
        times_initializer: For the weight `times`, `[C]`, which training keeps at 0 or
            above. On a surface, a time has the unit of an area.

    Call arguments:
        nodes: `[N, C]` features, or `[B, N, C]` for `B` signals.
        basis: As for `SpectralConv`.
        graph_sizes: Optional `[G]` nodes in each graph, which then has its own basis.

    Returns:
        The shape of `nodes`.

    Example:

    >>> link = gdl.spectrum(gdl.Graph([[0, 1], [1, 0]]))
    >>> layer = gdl.layers.HeatDiffusion(keras.initializers.Constant(np.log(2) / 2))
    >>> layer(np.array([[4.0], [0.0]]), link).numpy().round(4)
    array([[3.], [1.]], dtype=float32)
    """

    def __init__(self, times_initializer: Any = "zeros", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.times_initializer = keras.initializers.get(times_initializer)

    def build(
        self, nodes_shape: tuple[int | None, ...], graph_sizes_shape: Any = None
    ) -> None:
        self.times = self.add_weight(
            name="times",
            shape=(count_channels("nodes", nodes_shape),),
            initializer=self.times_initializer,
            constraint=keras.constraints.NonNeg(),
            autocast=False,
        )
        # XLA would compile anew for each size of batch.
        self.supports_jit = graph_sizes_shape is None

    def call(self, nodes: Any, basis: Any, graph_sizes: Any = None) -> tf.Tensor:
        nodes = signals.check_channels(self.widen(nodes), self.times.shape[0])
        basis = Basis.checked(basis, graph_sizes, nodes.dtype)
        rows = heat.diffuse(signals.nodes_first(nodes), basis, self.widen(self.times))
        return tf.cast(signals.signals_first(rows, nodes), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("times_initializer")
