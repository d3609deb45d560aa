import math
from typing import Any, Self

import keras
import tensorflow as tf

from keras_gdl.internals.variables import WatchedVariable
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

    The weight `times`, `[C]`, holds areas as positive numbers and relative times as
    negative ones. So weights keep their meaning however they are copied, and the layer
    takes on the kind that it is given.

    Args:
        times_initializer: For the times, which training keeps at 0 or above. Defaults
            to zeros.
        relative: Whether a time is measured on each surface scaled to the unit ball's
            area, so that neither learning nor the result depends on the shapes' unit.
            Otherwise it is an area in that unit, and reaches as far on a small shape as
            on a large one. Defaults to True unless `times_initializer` gives such
            areas. A basis without `mass` has no unit.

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

    def __init__(
        self,
        times_initializer: Any = "zeros",
        relative: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.times_initializer = keras.initializers.get(times_initializer)
        if relative is None:
            relative = isinstance(self.times_initializer, keras.initializers.Zeros)
        # Weights that are loaded later bring their own, which traced steps must follow.
        with tf.init_scope():
            self._is_relative = tf.Variable(float(relative), trainable=False)

    @property
    def relative(self) -> bool:
        with tf.init_scope():
            return bool(self._is_relative.numpy())

    def build(
        self, nodes_shape: tuple[int | None, ...], graph_sizes_shape: Any = None
    ) -> None:
        def initial(shape: Any, dtype: Any) -> tf.Tensor:
            times = tf.cast(self.times_initializer(shape, dtype=dtype), dtype)
            return sign * tf.maximum(times, 0)

        sign = -1 if self.relative else 1
        self.times = WatchedVariable(
            self._take_kind_of,
            initializer=initial,
            shape=(count_channels("nodes", nodes_shape),),
            dtype=self.variable_dtype,
            trainable=self.trainable,
            autocast=False,
            name="times",
        )
        self.times.constraint = _KeepsItsSide(self._is_relative)
        self._has_fixed_graph = graph_sizes_shape is None and len(nodes_shape) == 3

    def call(self, nodes: Any, basis: Any, graph_sizes: Any = None) -> tf.Tensor:
        nodes = signals.check_channels(self.widen(nodes), self.times.shape[0])
        basis = Basis.checked(basis, graph_sizes, nodes.dtype)
        if basis.mass is not None:
            units = heat.areas(basis) / (4 * math.pi)
            units = tf.where(self._is_relative > 0, units, tf.ones_like(units))
            basis = basis._replace(values=basis.values * units)
        times = self.widen(self.times)
        times = tf.where(self._is_relative > 0, -times, times)
        rows = heat.diffuse(signals.nodes_first(nodes), basis, times)
        return tf.cast(signals.signals_first(rows, nodes), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("times_initializer", "relative")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # The times that 0.2.0 saved are areas, here and in a file of weights.
        return cls(**{"relative": False, **config})

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.built and self.relative:
            store["relative"] = True

    def load_own_variables(self, store: Any) -> None:
        keys = list(store.keys())
        super().load_own_variables({k: store[k] for k in keys if k != "relative"})
        if self.built:
            self._is_relative.assign(float("relative" in keys))
            self.times.assign(self.times.constraint(self.times))

    def _take_kind_of(self, times: tf.Tensor) -> None:
        """Zeros are of both kinds. Beside an area, a negative time counts as 0."""
        has_areas, has_others = tf.reduce_any(times > 0), tf.reduce_any(times < 0)
        is_relative = ~has_areas & (has_others | (self._is_relative > 0))
        self._is_relative.assign(tf.cast(is_relative, tf.float32))


class _KeepsItsSide(keras.constraints.Constraint):
    def __init__(self, is_relative: tf.Variable) -> None:
        self._is_relative = is_relative

    def __call__(self, times: Any) -> tf.Tensor:
        times = tf.convert_to_tensor(times)
        below, above = tf.minimum(times, 0), tf.maximum(times, 0)
        return tf.where(self._is_relative > 0, below, above)
