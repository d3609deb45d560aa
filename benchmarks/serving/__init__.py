"""Exported files in onnxruntime, beside TensorFlow."""
