"""The ONNX forms of `keras_gdl.ops.pooling`."""
