"""Single ONNX nodes that tf2onnx doesn't offer, or converts unsoundly."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from keras_gdl.ops import placeholders
from keras_gdl.ops.tensors import Size


class OnnxNode(NamedTuple):
    op_type: str
    attributes: dict[str, Any]


def onnx_node(
    op_type: str,
    inputs: Sequence[Any],
    outputs: Sequence[tf.TensorSpec],
    name: str | None = None,
    **attributes: Any,
) -> list[tf.Tensor]:
    """A placeholder that becomes just this node."""
    node = OnnxNode(op_type, attributes)
    return placeholders.emit(node, inputs, outputs, name or op_type)


def scatter(
    into: tf.Tensor, rows: tf.Tensor, updates: tf.Tensor, reduction: str
) -> tf.Tensor:
    """Combines `updates[i]` into `into[rows[i]]`, by "add", "max" or "none".

    ScatterND would be shorter, but it races in onnxruntime on two or more threads.
    Integer updates must not be negative: some releases of its CUDA provider combine
    their bits as float64 (microsoft/onnxruntime pull request 29879).
    """
    rows = tf.reshape(rows, [-1] + [1] * (updates.shape.rank - 1))
    inputs = [into, expand(rows, tf.shape(updates, tf.int64), updates.shape), updates]
    spec = tf.TensorSpec(into.shape, into.dtype)
    return onnx_node("ScatterElements", inputs, [spec], axis=0, reduction=reduction)[0]


def expand(values: tf.Tensor, shape: tf.Tensor, static: tf.TensorShape) -> tf.Tensor:
    spec = tf.TensorSpec(static, values.dtype)
    return onnx_node("Expand", [values, shape], [spec])[0]


def cut(values: tf.Tensor, start: Size, stop: Size) -> tf.Tensor:
    """`values[start:stop]`. The stock conversion adds a dozen nodes for the bounds."""
    bounds = [tf.reshape(tf.cast(x, tf.int64), [1]) for x in (start, stop)]
    spec = tf.TensorSpec([None, *values.shape[1:]], values.dtype)
    return onnx_node("Slice", [values, *bounds], [spec])[0]


def sort(keys: tf.Tensor) -> list[tf.Tensor]:
    """One or more int64 keys in ascending order, and where each was. It is stable."""
    spec = tf.TensorSpec([None], tf.int64)
    count = tf.shape(keys, tf.int64)
    return onnx_node("TopK", [keys, count], [spec, spec], largest=0, sorted=1)
