"""Tells an op where the graph that it is adding to will run.

An exporter says that it is tracing by setting a target, which then takes each call of
a `replaceable` function. Keras's own `model.export` sets none, so `internals` is asked.
"""

import contextlib
import contextvars
import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeAlias, TypeVar

import tensorflow as tf

from keras_gdl.internals.exporting import is_tracing_for_keras_export, onnx_conversion
from keras_gdl.internals.tensorflow import is_tracing_for_xla
from keras_gdl.ops import placeholders
from keras_gdl.runtime import paths

Arguments = ParamSpec("Arguments")
Form = TypeVar("Form", bound=Callable[..., Any])
# Takes an undecorated function and then its arguments, and returns its results.
Target: TypeAlias = Callable[..., Any]

# The first with a max reduction in ScatterElements, and the last that tf2onnx knows.
OPSET = 18

_TARGET: contextvars.ContextVar[Target | None] = contextvars.ContextVar(
    "keras_gdl_export_target", default=None
)

_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {}

# What the exporter must do before Keras has tf2onnx convert placeholders.
BEFORE_ANOTHERS_CONVERSION: list[Callable[[], None]] = []

for_xla = is_tracing_for_xla
# For a SavedModel: each function runs as it is, and keeps to TensorFlow's own ops.
in_stock_ops: Target = operator.call


def as_placeholder(function: Callable[..., Any], *arguments: Any) -> Any:
    """The target for ONNX: one op stands for the call, until the exporter lowers it."""
    with exporting(_for_shapes_alone):
        return placeholders.place(function, arguments)


def in_onnx_form(function: Callable[..., Any], *arguments: Any) -> Any:
    """The target for the inside of a placeholder."""
    return _FORMS.get(function, function)(*arguments)


def _for_shapes_alone(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


@contextlib.contextmanager
def exporting(target: Target) -> Iterator[None]:
    token = _TARGET.set(target)
    try:
        yield
    finally:
        _TARGET.reset(token)


def replaceable(function: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
    """Marks a graph operation, whose calls go to the export target if there is one."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def dispatch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        if (target := _target()) is None:
            return function(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return target(function, *bound.args)

    return dispatch


def onnx_form_of(function: Any) -> Callable[[Form], Form]:
    """Marks what ONNX gets in place of a replaceable function or an operation."""

    def register(form: Form) -> Form:
        _FORMS[getattr(function, "portable", None) or inspect.unwrap(function)] = form
        return form

    return register


def for_export() -> bool:
    """Whether the graph will run without this package, and so without its ops."""
    return _target() is not None


def for_onnx() -> bool:
    return _target() not in (None, in_stock_ops)


def may_be_native() -> bool:
    """Neither XLA nor a server without this package can run a custom op."""
    return not (paths.mode() == "portable" or for_xla() or for_export())


def _target() -> Target | None:
    if tf.executing_eagerly():
        return None
    if target := _TARGET.get():
        return target
    if conversion := onnx_conversion():
        # Later is too late to refuse: tf2onnx logs an error and writes a broken file.
        if (conversion.opset or 0) < OPSET:
            raise ValueError(
                f"Graph layers need ONNX opset {OPSET}: earlier ones compute scatters "
                f"wrongly. Received: {conversion.opset or 'the default'}. Call "
                f"`keras_gdl.export_onnx`, or pass opset_version={OPSET} to "
                "`model.export`."
            )
        for prepare in BEFORE_ANOTHERS_CONVERSION:
            prepare()
        return as_placeholder
    return in_stock_ops if is_tracing_for_keras_export() else None
