"""Exported files in onnxruntime, beside TensorFlow and the first release's files."""
