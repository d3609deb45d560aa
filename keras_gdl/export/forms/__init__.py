"""ONNX forms: TensorFlow code that converts to sound and quick ONNX.

The modules mirror `keras_gdl.ops`. An operation without a form converts as it is
written, with the forms of the operations that it calls. `table.py` lists the pairs.
"""
