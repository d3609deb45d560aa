"""What the layers share."""

from typing import Any

import keras
import tensorflow as tf

from keras_gdl.arguments import check_integer
from keras_gdl.layers import plain_arrays
from keras_gdl.ops import lost_digits, reach, segments, tensors

register = keras.saving.register_keras_serializable(package="keras_gdl")

# Also in custom_ops/convolution.h.
MAX_CHANNELS = 2**24

# How a `get_config` entry is saved, by the end of its name.
_SERIALIZERS = {
    "activation": keras.activations,
    "constraint": keras.constraints,
    "initializer": keras.initializers,
    "regularizer": keras.regularizers,
}


class GraphLayer(keras.layers.Layer):
    """A layer that casts its own inputs.

    Under mixed precision Keras would round coordinates to 8 or 11 bits. These layers
    compute in `wide_dtype` instead, and round only the features that they return.
    """

    # Whether the first input has a row for each node.
    _takes_nodes = True
    # Whether the layer's graph is part of the model.
    _has_fixed_graph = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        # XLA can't refuse a bad index, and compiles anew for each size of batch.
        self.supports_jit = False

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._takes_nodes:
            plain_arrays.watch(self, args, kwargs)
        outputs = super().__call__(*args, **kwargs)
        lost_digits.watch(outputs)
        reach.note(self, outputs)
        return outputs

    def _reach(self) -> reach.Reach:
        """How far the layer looks from a node, which a `SampledDataset` must know."""
        return reach.Reach(whole=f"{self._title} looks at the whole graph.")

    @property
    def _title(self) -> str:
        return f"The layer `{self.name}` ({type(self).__name__})"

    @property
    def wide_dtype(self) -> tf.DType:
        return tensors.at_least_float32(self.compute_dtype)

    def widen(self, values: Any) -> tf.Tensor:
        return tensors.as_floats(values, self.wide_dtype)

    def as_values(self, x: Any) -> tf.Tensor:
        """Nodes' values of any kind. Floats keep their type, as positions must."""
        x = tf.convert_to_tensor(x)
        tensors.check_nodes("x", x.shape)
        return x if x.dtype.is_floating else self.widen(x)

    def config_with(self, *names: str) -> dict[str, Any]:
        """The base configuration, and these attributes."""
        config = super().get_config()
        for name in names:
            value = getattr(self, name)
            module = _SERIALIZERS.get(name.rpartition("_")[2])
            config[name] = module.serialize(value) if module and value else value
        return config


class Convolution(GraphLayer):
    """Holds a convolution's `kernel` and `bias`, with Keras's usual arguments."""

    def __init__(
        self,
        filters: int,
        activation: Any,
        use_bias: bool,
        *,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = check_integer("filters", filters, high=MAX_CHANNELS)
        self.activation = keras.activations.get(activation)
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.bias_constraint = keras.constraints.get(bias_constraint)

    def add_kernel(
        self, shape: tuple[int, ...], limit: float, role: str = "kernel"
    ) -> keras.Variable:
        """Adds a weight that starts uniform in ±`limit`, unless the user chose."""
        default = keras.initializers.RandomUniform(-limit, limit)
        return self.add_weight(
            name=role if role == "kernel" else f"{role}_kernel",
            shape=shape,
            initializer=getattr(self, f"{role}_initializer") or default,
            regularizer=getattr(self, f"{role}_regularizer"),
            constraint=getattr(self, f"{role}_constraint"),
        )

    def add_bias(self, shape: tuple[int, ...]) -> keras.Variable | None:
        if not self.use_bias:
            return None
        return self.add_weight(
            name="bias",
            shape=shape,
            initializer=self.bias_initializer,
            regularizer=self.bias_regularizer,
            constraint=self.bias_constraint,
        )

    def finish(self, output: tf.Tensor) -> tf.Tensor:
        """Adds the bias, activates, and rounds to the layer's type."""
        if self.use_bias:
            output += segments.for_each_row(self.widen(self.bias), output)
        return tf.cast(self.activation(output), self.compute_dtype)

    def config_with(self, *names: str) -> dict[str, Any]:
        options = ("initializer", "regularizer", "constraint")
        weights = [
            f"{role}_{option}" for role in ("kernel", "bias") for option in options
        ]
        filters = ["filters"] if hasattr(self, "filters") else []
        return super().config_with(*filters, "activation", "use_bias", *weights, *names)


def count_channels(name: str, shape: tuple[int | None, ...]) -> int:
    tensors.check_nodes(name, shape)
    if not shape[-1]:
        raise ValueError(
            f"`{name}` must have a known, positive number of channels. Received: shape "
            f"{shape}. For a graph without features, use one channel of ones."
        )
    if shape[-1] > MAX_CHANNELS:
        raise ValueError(
            f"`{name}` may have at most {MAX_CHANNELS:,} channels. Received: shape "
            f"{shape}."
        )
    return shape[-1]
