"""Whole networks: short functions over the public layers, to use or to copy."""

from keras_gdl.models.spline_u_net import SplineUNet

__all__ = ["SplineUNet"]
