"""Deployment: ONNX files and SavedModels that run without this package."""

from keras_gdl.export import keras_export
from keras_gdl.ops import tracing

tracing.BEFORE_ANOTHERS_CONVERSION.append(keras_export.register)
