"""Every look at the call stack, or at a private name of Keras.

Each is here because Keras offers nothing else, and says what is missing. For each,
`tests/test_internals.py` has a test that fails when Keras changes.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import keras
import tensorflow as tf


class OnnxConversion(NamedTuple):
    opset: int | None  # None for tf2onnx's default.


class Reader(NamedTuple):
    model: keras.Model
    method: str  # "fit", "evaluate", "predict", or "build" for a look at the shapes.
    class_weight: dict[int, float] | None


_READING_METHODS = {name: name for name in ("fit", "evaluate", "predict")} | {
    "_maybe_symbolic_build": "build"
}


def reader() -> Reader | None:
    """The model that called this package, with only Keras in between, to read data.

    Keras never tells a dataset which model reads it, or what for.
    """
    frame = inspect.currentframe()
    while frame and _package_of(frame) in ("keras", "keras_gdl"):
        if method := _READING_METHODS.get(frame.f_code.co_name):
            arguments = frame.f_locals
            return Reader(arguments["self"], method, arguments.get("class_weight"))
        frame = frame.f_back
    return None


def is_called_by_keras() -> bool:
    """Whether Keras itself called the function that asks, in whatever thread.

    It takes a dataset's batches by plain indexing, as users do.
    """
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    return caller is not None and _package_of(caller) == "keras"


def start_fit_at(model: keras.Model, epoch: int | None) -> None:
    """From `on_train_begin`, overrides `initial_epoch`, until None undoes that.

    Keras's own `BackupAndRestore` does the same, and callbacks have no other way.
    """
    model._initial_epoch = epoch


def mask_of(tensor: Any) -> tf.Tensor | None:
    """The mask that a layer, or a loss with `ignore_class`, has hung on its result.

    Keras hands masks to layers, but has no public way to read one.
    """
    return getattr(tensor, "_keras_mask", None)


def layers_of(layer: keras.Layer) -> list[keras.Layer]:
    """`layer`, and then all the layers inside it.

    `model.layers` stops at the first level, and plain layers have nothing like it.
    """
    return list(layer._flatten_layers())


def is_tracing_for_keras_export() -> bool:
    """Whether `model.export`, an `ExportArchive` or `tf.saved_model.save` is tracing.

    They call a model just as `predict` does, and set no flag.
    """
    return any(_tracers_in("keras.src.export.", "tensorflow.python.saved_model.save"))


def onnx_conversion() -> OnnxConversion | None:
    """The `model.export(format="onnx")`, or call of tf2onnx, that is tracing, if any.

    Neither sets a flag, and neither tells the model its opset.
    """
    *_, outermost = None, *_tracers_in("tf2onnx.convert", "keras.src.export.onnx")
    if outermost is None:
        return None
    arguments = outermost.f_locals
    return OnnxConversion(arguments.get("opset", arguments.get("opset_version")))


def _package_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def _tracers_in(*modules: str) -> Iterator[FrameType]:
    """The calls under way in these modules, innermost first. None in eager mode."""
    frame = None if tf.executing_eagerly() else inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(modules):
            yield frame
        frame = frame.f_back
