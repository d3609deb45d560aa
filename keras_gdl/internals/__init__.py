"""Every look at the call stack, or at a private name of Keras, TensorFlow or tf2onnx.

Each is here because the library offers nothing else, and says what is missing. For
each, `tests/internals` has a test that fails when the library changes.
"""
