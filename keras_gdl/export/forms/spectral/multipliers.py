"""The ONNX form of the projection onto a basis."""

import tensorflow as tf

from keras_gdl.export.forms.primitives import onnx_node


def transform(vectors: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The stock conversion would store a transposed copy of the basis too."""
    spec = tf.TensorSpec([vectors.shape[1], columns.shape[1]], columns.dtype)
    return onnx_node("Gemm", [vectors, columns], [spec], transA=1)[0]
