"""Ops that compute nothing, and stand for something that ONNX export fills in.

A placeholder is a `PyFunc`, which takes any inputs, needs no compiler and means nothing
to tf2onnx. Its token is a number, which `meaning_of` turns back into its meaning.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import keras
import numpy as np
import tensorflow as tf

_PREFIX = "keras_gdl:"
# Meanings hold no tensors, and equal ones share a number, so this stays small.
_MEANINGS: list[Any] = []
_LOCK = threading.Lock()


class Call(NamedTuple):
    """A call of a function, with a `tf.TensorSpec` in place of each tensor."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    @property
    def specs(self) -> list[tf.TensorSpec]:
        flat = tf.nest.flatten(self.arguments)
        return [x for x in flat if isinstance(x, tf.TensorSpec)]

    def arguments_with(self, values: Iterable[Any]) -> tuple[Any, ...]:
        """The arguments, with `values` in place of the specs."""
        rest = iter(values)
        return tf.nest.map_structure(
            lambda x: next(rest) if isinstance(x, tf.TensorSpec) else x, self.arguments
        )

    def trace(self) -> tf.types.experimental.ConcreteFunction:
        def run(*tensors: tf.Tensor) -> Any:
            return self.function(*self.arguments_with(tensors))

        return tf.function(run, autograph=False).get_concrete_function(*self.specs)


class OnnxNode(NamedTuple):
    op_type: str
    attributes: dict[str, Any]


def place(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """One placeholder for a call. Its results have the shapes of the function's."""
    arguments = tuple(map(_as_argument, arguments))
    call = Call(function, tf.nest.map_structure(spec_of, arguments))
    results = results_of(call)
    specs = [spec for spec in tf.nest.flatten(results) if spec is not None]

    # A `PyFunc` counts as constant, so a gradient would lose this term in silence.
    @tf.custom_gradient
    def undifferentiable(*tensors: tf.Tensor) -> Any:
        return _emit(call, tensors, specs, function.__name__.strip("_")), refuse

    def refuse(*_: Any) -> NoReturn:
        raise ValueError(
            f"The model takes a gradient through the graph operation `{scope}`, and "
            "ONNX has no form of that gradient. Use `export_saved_model`, which keeps "
            "gradients, or export the model without the layer that takes it."
        )

    scope = tf.get_current_name_scope() or function.__name__
    made = iter(undifferentiable(*filter(tf.is_tensor, tf.nest.flatten(arguments))))
    return tf.nest.map_structure(lambda x: None if x is None else next(made), results)


@functools.lru_cache(maxsize=256)
def results_of(call: Call) -> Any:
    return tf.nest.map_structure(spec_of, call.trace().structured_outputs)


def onnx_node(
    op_type: str,
    inputs: Sequence[Any],
    outputs: Sequence[tf.TensorSpec],
    name: str | None = None,
    **attributes: Any,
) -> list[tf.Tensor]:
    """A placeholder that becomes just this node."""
    node = OnnxNode(op_type, attributes)
    return _emit(node, inputs, outputs, name or op_type)


def _emit(
    meaning: Any, inputs: Sequence[Any], outputs: Sequence[tf.TensorSpec], name: str
) -> list[tf.Tensor]:
    with _LOCK:
        if meaning not in _MEANINGS:
            _MEANINGS.append(meaning)
    results = tf.raw_ops.PyFunc(
        input=list(inputs),
        token=f"{_PREFIX}{_MEANINGS.index(meaning)}",
        Tout=[spec.dtype for spec in outputs],
        name=name,
    )
    return [
        tf.ensure_shape(result, spec.shape)
        for result, spec in zip(results, outputs, strict=True)
    ]


def meaning_of(token: str) -> Any:
    """None for a user's own Python function."""
    is_ours = token.startswith(_PREFIX)
    return _MEANINGS[int(token.removeprefix(_PREFIX))] if is_ours else None


def spec_of(value: Any) -> Any:
    """A tensor's shape and type. Anything else stays as it is."""
    return tf.TensorSpec(value.shape, value.dtype) if tf.is_tensor(value) else value


def _as_argument(value: Any) -> Any:
    if isinstance(value, np.ndarray | tf.Variable | keras.Variable):
        return tf.convert_to_tensor(value)
    return tuple(value) if isinstance(value, list) else value
