"""Every look at the call stack, or at a private name of Keras.

Each is here because Keras offers nothing else, and says what is missing. For each,
`tests/test_internals.py` has a test that fails when Keras changes.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

import keras
import tensorflow as tf


class OnnxConversion(NamedTuple):
    opset: int | None  # None for tf2onnx's default.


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


def _tracers_in(*modules: str) -> Iterator[FrameType]:
    """The calls under way in these modules, innermost first. None in eager mode."""
    frame = None if tf.executing_eagerly() else inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(modules):
            yield frame
        frame = frame.f_back
