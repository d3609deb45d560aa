"""Functions on tensors. The layers hold the weights; the mathematics is here."""

from keras_gdl.ops.onnx import segments as _  # noqa: F401 (it registers its forms)
from keras_gdl.ops.spline.convolution import spline_basis, spline_conv

__all__ = ["spline_basis", "spline_conv"]
