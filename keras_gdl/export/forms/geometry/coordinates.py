"""The ONNX form of the angles in polar and spherical coordinates."""

import tensorflow as tf


def arctan(ratios: tf.Tensor) -> tf.Tensor:
    """onnxruntime's Atan has no kernel for a GPU, and none for float64."""
    # Each step halves the angle. The tangent is then below 0.2, where so few terms of
    # the series reach the type's precision.
    for _ in range(2):
        ratios /= 1 + tf.sqrt(1 + ratios * ratios)
    terms = 11 if ratios.dtype == tf.float64 else 5
    squares, series = ratios * ratios, 4 / (2 * terms - 1)
    for power in range(2 * terms - 3, 0, -2):
        series = 4 / power - squares * series
    return ratios * series
