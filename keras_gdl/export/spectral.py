"""The ONNX forms of the spectral layers."""

from typing import Any, NoReturn

import tensorflow as tf

from keras_gdl.export.onnx_node import onnx_form_of, onnx_node
from keras_gdl.ops.spectral import laplacian, multipliers


@onnx_form_of(multipliers.transform)
def transform(vectors: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The stock conversion would store a transposed copy of the basis too."""
    spec = tf.TensorSpec([vectors.shape[1], columns.shape[1]], columns.dtype)
    return onnx_node("Gemm", [vectors, columns], [spec], transA=1)[0]


@onnx_form_of(laplacian.decompose)
def decompose(*_: Any, layer_name: str) -> NoReturn:
    raise ValueError(
        f"The layer `{layer_name}` (LaplacianSpectrum) can't be exported: ONNX has no "
        "eigensolver. For one fixed graph use `FixedSpectrum`. Otherwise pass the "
        'basis as inputs: `{"values": ..., "vectors": ...}`, computed beforehand.'
    )
