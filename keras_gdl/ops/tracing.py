"""Tells an op where the graph that it is adding to will run.

Keras's `model.export` calls a model just as `predict` does, and sets no flag. The call
stack is the only sign that an exporter is tracing.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, ParamSpec

import tensorflow as tf

Arguments = ParamSpec("Arguments")

_SAVED_MODEL_WRITERS = (
    "keras_gdl.export.saved_model",
    "keras.src.export.",
    "tensorflow.python.saved_model.save",
)

# What ONNX export traces in place of each `replaceable` function.
ONNX_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {}


def onnx_converter() -> FrameType | None:
    """The call of tf2onnx, or of Keras's exporter, that is tracing, if there is one."""
    *_, outermost = None, *_callers_in("tf2onnx.convert", "keras.src.export.onnx")
    return outermost


def for_saved_model() -> bool:
    return any(_callers_in(*_SAVED_MODEL_WRITERS))


def for_xla() -> bool:
    return (
        not tf.executing_eagerly()
        and tf.__internal__.get_enclosing_xla_context() is not None
    )


def replaceable(function: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
    """Marks a function for which `keras_gdl.export` has an ONNX form."""

    @functools.wraps(function)
    def dispatch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        chosen = ONNX_FORMS[dispatch] if onnx_converter() else function
        return chosen(*args, **kwargs)

    return dispatch


def _callers_in(*modules: str) -> Iterator[FrameType]:
    frame = None if tf.executing_eagerly() else inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(modules):
            yield frame
        frame = frame.f_back


def for_export() -> bool:
    """Whether the graph will run without this package, and so without its ops."""
    return for_saved_model() or onnx_converter() is not None
