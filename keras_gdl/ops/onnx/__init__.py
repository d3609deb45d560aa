"""What ONNX forms share. A form is TensorFlow code that becomes sound, quick ONNX.

A function without a form converts as it is written, with the forms of those it calls.
"""
