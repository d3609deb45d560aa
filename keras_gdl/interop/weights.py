"""A PyTorch state dict as the weights of Keras layers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from keras_gdl.internals.layers import layers_of
from keras_gdl.interop.tensors import to_array
from keras_gdl.layers import BatchNormalization, ChebyshevConv, SplineConv


class _Entries:
    """The entries under one prefix. Taking one removes it from the state."""

    def __init__(self, state: dict[str, np.ndarray], prefix: str) -> None:
        self._state, self.prefix = state, f"{prefix}." if prefix else ""

    def __contains__(self, key: str) -> bool:
        return self.prefix + key in self._state

    def take(self, *keys: str) -> np.ndarray:
        """The first that is there."""
        for key in keys:
            if key in self:
                return self._state.pop(self.prefix + key)
        raise ValueError(
            f"`state_dict` has no `{self.prefix}{keys[0]}`. Name the layer after its "
            f"module, or use `names`. Not yet loaded: {list(self._state)}."
        )


# Yields each weight of a layer with its new value.
Converter = Callable[[Any, _Entries], Iterator[tuple[keras.Variable, np.ndarray]]]


def load_pyg_weights(
    model: keras.Layer,
    state_dict: Mapping[str, Any],
    names: Mapping[str, str] | None = None,
    epsilon: float | None = None,
) -> None:
    """Gives each layer the weights of the module of the same name.

    It knows `SplineConv`, `ChebConv`, `Linear`, batch and layer normalization. Every
    weight on both sides must find its match, or else none is changed. A state dict
    doesn't tell `degree` and `aggregation`: set them as the module has them.

    Args:
        model: A built model, or one built layer for the state dict of one module.
        state_dict: Tensors or arrays by name, as from `module.state_dict()`.
        names: For layers that aren't named after their modules, such as
            `{"dense": "head.0"}`.
        epsilon: That of the normalization modules, which a state dict lacks. Without
            it, a layer with Keras's default, 1e-3, is refused, as PyTorch's is 1e-5.

    Example:

    >>> layer = keras.layers.Dense(1, use_bias=False)
    >>> layer.build((None, 2))
    >>> gdl.interop.load_pyg_weights(layer, {"weight": np.array([[3.0, 4.0]])})
    >>> layer.kernel.numpy().tolist()
    [[3.0], [4.0]]
    """
    if not model.built:
        raise ValueError("Build the model first: call it once, or use `keras.Input`.")
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            "`state_dict` must be a dict, as from `module.state_dict()`. Received: "
            f"{type(state_dict).__name__}."
        )
    state = {key: to_array(value) for key, value in state_dict.items()}
    layers = [layer for layer in layers_of(model) if type(layer) in _CONVERTERS]
    names, known = names or {}, [layer.name for layer in layers]
    if not names.keys() <= set(known):
        raise ValueError(
            f"The keys of `names` must be among the layers {known}. Received: "
            f"{list(names)}."
        )
    updates: list[tuple[keras.Variable, np.ndarray]] = []
    for layer in layers:
        prefix = names.get(layer.name, "" if layer is model else layer.name)
        _check_epsilon(layer, epsilon)
        updates += _CONVERTERS[type(layer)](layer, _Entries(state, prefix))

    for weight, value in updates:
        if value.shape != tuple(weight.shape):
            raise ValueError(
                f"`{weight.path}` has shape {tuple(weight.shape)}, but `state_dict` "
                f"gives it {value.shape}."
            )
    loaded = {id(weight) for weight, _ in updates}
    if left := [weight.path for weight in model.weights if id(weight) not in loaded]:
        kinds = ", ".join(kind.__name__ for kind in _CONVERTERS)
        raise ValueError(f"Can't load {left}: the layers must be among {kinds}.")
    if state:
        raise ValueError(
            f"No layer takes these entries of `state_dict`: {list(state)}."
        )
    for weight, value in updates:
        weight.assign(value)


def _check_epsilon(layer: Any, epsilon: float | None) -> None:
    own = getattr(layer, "epsilon", None)
    if own is not None and (own == 1e-3 if epsilon is None else own != epsilon):
        raise ValueError(
            f"`{layer.name}` has epsilon={own}, but its module has {epsilon or 1e-5}. "
            f"Give the layer `epsilon={epsilon or 1e-5}`. If the module has another, "
            "pass that to `load_pyg_weights` as `epsilon`."
        )


def _spline_conv(layer: SplineConv, entries: _Entries) -> Iterator[Any]:
    yield layer.kernel, entries.take("weight")
    spline = layer._spline
    for key, argument, ours in [
        ("kernel_size", "kernel_size", np.array(spline.kernel_size)),
        ("is_open_spline", "closed", np.logical_not(spline.closed)),
    ]:
        if key in entries and not np.array_equal(theirs := entries.take(key), ours):
            raise ValueError(
                f"The layer `{layer.name}` has {argument}={getattr(layer, argument)}, "
                f"but `{entries.prefix}{key}` is {theirs.tolist()}."
            )
    if layer.use_root:
        # PyG 1 has `root`, which isn't transposed.
        root = (
            entries.take("root") if "root" in entries else entries.take("lin.weight").T
        )
        yield layer.root_kernel, root
    yield from _bias(layer, entries)


def _chebyshev_conv(layer: ChebyshevConv, entries: _Entries) -> Iterator[Any]:
    if "weight" in entries:  # PyG 1 has all terms in one.
        yield layer.kernel, entries.take("weight")
    else:
        terms = [entries.take(f"lins.{k}.weight").T for k in range(layer.kernel_size)]
        yield layer.kernel, np.stack(terms)
    yield from _bias(layer, entries)


def _dense(layer: keras.layers.Dense, entries: _Entries) -> Iterator[Any]:
    yield layer.kernel, entries.take("weight").T
    yield from _bias(layer, entries)


def _bias(layer: Any, entries: _Entries) -> Iterator[Any]:
    if layer.use_bias:
        yield layer.bias, entries.take("bias")


def _normalization(layer: Any, entries: _Entries) -> Iterator[Any]:
    keys = {"gamma": "weight", "beta": "bias"}
    keys |= {"moving_mean": "running_mean", "moving_variance": "running_var"}
    # PyG's `BatchNorm` wraps PyTorch's as `module`.
    for weight in layer.weights:
        yield weight, entries.take(keys[weight.name], f"module.{keys[weight.name]}")
    for counter in ("num_batches_tracked", "module.num_batches_tracked"):
        if counter in entries:
            entries.take(counter)


_CONVERTERS: dict[type, Converter] = {
    SplineConv: _spline_conv,
    ChebyshevConv: _chebyshev_conv,
    BatchNormalization: _normalization,
    keras.layers.Dense: _dense,
    keras.layers.BatchNormalization: _normalization,
    keras.layers.LayerNormalization: _normalization,
}
