"""The ONNX form of a check."""

import re

import tensorflow as tf

from keras_gdl.export.forms.primitives import onnx_node


def guard(tensor: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    """ONNX has no assertion, and on a GPU a bad index is no error. But every provider
    refuses an impossible Reshape, and reports the node's name."""
    # The scalar 0, reshaped to one element if all is well and else to two.
    size = 2 - tf.cast(tf.reshape(condition, [1]), tf.int64)
    rule = re.split(r"[.\[]", message)[0]
    name = "_".join(["invalid_input", *re.findall(r"\w+", rule)])
    zero = tf.zeros([], tensor.dtype)
    spec = tf.TensorSpec([None], tensor.dtype)
    [zeros] = onnx_node("Reshape", [zero, size], [spec], name)
    # An optimizer would merge a second Reshape with the first, and lose the check.
    return tensor + tf.gather(zeros, 0)
