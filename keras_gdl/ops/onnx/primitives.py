"""Single ONNX nodes that tf2onnx doesn't offer, or converts unsoundly."""

import tensorflow as tf

from keras_gdl.ops.placeholders import onnx_node
from keras_gdl.ops.tensors import Size, size_of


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


def scatter_sum(into: tf.Tensor, rows: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """Adds floats in float64, where the errors of a long sum don't show."""
    if not into.dtype.is_floating:
        return scatter(into, rows, updates, "add")
    wide, terms = (tf.cast(x, tf.float64) for x in (into, updates))
    return tf.cast(scatter(wide, rows, terms, "add"), into.dtype)


def expand(values: tf.Tensor, shape: tf.Tensor, static: tf.TensorShape) -> tf.Tensor:
    spec = tf.TensorSpec(static, values.dtype)
    return onnx_node("Expand", [values, shape], [spec])[0]


def cut(values: tf.Tensor, start: Size, stop: Size) -> tf.Tensor:
    """`values[start:stop]`. The stock conversion adds a dozen nodes for the bounds."""
    bounds = [tf.reshape(tf.cast(x, tf.int64), [1]) for x in (start, stop)]
    spec = tf.TensorSpec([None, *values.shape[1:]], values.dtype)
    return onnx_node("Slice", [values, *bounds], [spec])[0]


def top_k(keys: tf.Tensor, count: Size, largest: bool) -> list[tf.Tensor]:
    """The `count` largest or smallest keys of each row in order, and where each was.

    Ties come in any order on the CUDA provider. It also fills up rows of 257 to 4,079
    keys with their type's extreme, so no key that matters may be that one.
    """
    shape = [*keys.shape[:-1], None]
    specs = [tf.TensorSpec(shape, keys.dtype), tf.TensorSpec(shape, tf.int64)]
    count = tf.reshape(tf.cast(count, tf.int64), [1])
    return onnx_node("TopK", [keys, count], specs, largest=int(largest), sorted=1)


def sort(keys: tf.Tensor) -> list[tf.Tensor]:
    """One or more int64 keys in ascending order, and where each was."""
    return top_k(keys, size_of(keys), largest=False)
