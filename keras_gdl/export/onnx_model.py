"""The steps from a Keras model to an ONNX model."""

import onnx
import onnx_ir as ir
import tensorflow as tf

from keras_gdl.export import conversion, description, lowering, verification
from keras_gdl.export.signature import Signature
from keras_gdl.ops import tracing


def build(signature: Signature, native: bool) -> onnx.ModelProto:
    function, outputs = _trace(signature)
    verification.check_scatters(function.graph.as_graph_def(), signature.model)
    model = conversion.convert(function)
    lowering.lower(model, native)
    verification.check_operators(model, signature.model)
    description.describe(model, signature, outputs)
    return ir.to_proto(model)


def _trace(
    signature: Signature,
) -> tuple[tf.types.experimental.ConcreteFunction, list[str]]:
    """With a placeholder for each graph operation. Returns the outputs' names too."""
    names: list[str] = []

    def call(*inputs: tf.Tensor) -> list[tf.Tensor]:
        outputs = signature.call(*inputs)
        names[:] = outputs
        return list(outputs.values())

    # TensorFlow alters names that it doesn't like, so the real ones are set afterwards.
    specs = [tf.TensorSpec(spec.shape, spec.dtype) for spec in signature.inputs]
    with tracing.exporting(tracing.as_placeholder):
        return tf.function(call).get_concrete_function(*specs), names
