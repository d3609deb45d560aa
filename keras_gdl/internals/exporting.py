"""Which exporter of Keras, TensorFlow or tf2onnx is tracing a model."""

from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

import tensorflow as tf

from keras_gdl.internals.frames import frames_in


class OnnxConversion(NamedTuple):
    opset: int | None  # None for tf2onnx's default.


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
    return iter(()) if tf.executing_eagerly() else frames_in(*modules)
