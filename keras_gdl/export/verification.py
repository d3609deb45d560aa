"""Checks a converted model. tf2onnx reports success whatever happens."""

import contextlib
import importlib.util
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import onnx_ir as ir
import tensorflow as tf

from keras_gdl.export.signature import Signature
from keras_gdl.internals.layers import layers_of
from keras_gdl.ops.tracing import OPSET
from keras_gdl.runtime import library
from keras_gdl.runtime.toolchain import BuildError

# Relative to the largest value of each output.
_TOLERANCE = 1e-4
# Their conversions overwrite duplicates, race, or fill empty segments with infinities.
_UNSOUND = re.compile(r"ScatterNd|TensorScatter(Add|Sub|Max|Min)|Segment(Max|Min)")


def check_scatters(graph_def: Any, model: keras.Model) -> None:
    """A sample would seldom show that these go wrong."""
    bodies = [function.node_def for function in graph_def.library.function]
    for node in itertools.chain(graph_def.node, *bodies):
        if _UNSOUND.fullmatch(node.op):
            raise ValueError(
                f"{_blame(node.name, model)} can't be exported: the ONNX form of the "
                f"TensorFlow op {node.op} gives wrong numbers on some inputs. Use "
                "`keras.ops.segment_sum` or `segment_max`, with sorted=False."
            )


def check_operators(converted: ir.Model, model: keras.Model) -> None:
    for node in converted.graph.all_nodes():
        is_function = node.op_identifier() in converted.functions
        if not (is_function or onnx.defs.has(node.op_type, OPSET, node.domain)):
            raise ValueError(
                f"{_blame(node.name or '', model)} can't be exported: ONNX has no form "
                f"of the TensorFlow op {node.op_type}."
            )


def check_file(path: Path, signature: Signature, native: bool) -> None:
    onnx.checker.check_model(path)
    if signature.feed is None and not importlib.util.find_spec("onnxruntime"):
        warnings.warn(
            "The ONNX file was not test-loaded, as onnxruntime is missing. Install "
            "onnxruntime or onnxruntime-gpu.",
            stacklevel=3,
        )
        return
    sessions = {"": _load(path, signature.model)}
    if signature.feed is None:
        return
    if native:
        try:
            kernels = library.for_onnxruntime()
            sessions[" with the library"] = _load(path, signature.model, kernels)
        except BuildError as error:
            message = f"The ONNX file was checked without the library alone. {error}"
            warnings.warn(message, stacklevel=3)
    with _without_tensor_float_32():
        expected = signature.call(*signature.feed.values())
    for how, session in sessions.items():
        feed = {x.name: signature.feed[x.name] for x in session.get_inputs()}
        outputs = session.run(list(expected), feed)
        for name, actual in zip(expected, outputs, strict=True):
            if difference := _difference(actual, np.asarray(expected[name])):
                raise ValueError(
                    f"The ONNX file{how} disagrees with the model on `sample`: "
                    f"`{name}` {difference}."
                )


def _load(path: Path, model: keras.Model, kernels: Path | None = None) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if kernels:
        options.register_custom_ops_library(os.fspath(kernels))
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no other base class.
        culprit = _blame(str(error), model)
        raise ValueError(f"{culprit} doesn't load in onnxruntime: {error}") from error


@contextlib.contextmanager
def _without_tensor_float_32() -> Iterator[None]:
    """By default, TensorFlow's products keep about three digits on a recent GPU."""
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def _difference(actual: np.ndarray, expected: np.ndarray) -> str | None:
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    margin = _TOLERANCE * scale if expected.dtype.kind == "f" else 0
    if actual.shape != expected.shape:
        return f"has shape {actual.shape} instead of {expected.shape}"
    if np.allclose(actual, expected, rtol=0, atol=margin, equal_nan=True):
        return None
    return f"is off by up to {np.abs(actual - expected.astype(float)).max():.3g}"


def _blame(text: str, model: keras.Model) -> str:
    """The innermost layer among the name scopes in `text`, which end in a counter."""
    layers = {layer.name: layer for layer in layers_of(model)}
    for scope in reversed(re.findall(r"([\w.-]+)/", text)):
        layer = layers.get(scope.rpartition("_")[0]) or layers.get(scope)
        if layer is not None:
            return f"The layer `{layer.name}` ({type(layer).__name__})"
    return "The model"
