"""Deployment: ONNX files and SavedModels that run without this package."""

from keras_gdl.export import keras_export

keras_export.register()
