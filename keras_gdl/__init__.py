"""Geometric deep learning for Keras 3 on TensorFlow."""

import keras

from keras_gdl import analysis, datasets, interop, layers, models, ops, plot, transforms
from keras_gdl.data.backup import Backup
from keras_gdl.data.global_loss import GlobalLoss
from keras_gdl.data.graph_dataset import GraphDataset
from keras_gdl.data.graph_writer import save_graphs
from keras_gdl.data.sampled_dataset import SampledDataset
from keras_gdl.data.stored_graphs import load_graphs
from keras_gdl.data.tiled_dataset import TiledDataset
from keras_gdl.export.onnx_file import export_onnx
from keras_gdl.export.saved_model import export_saved_model
from keras_gdl.graph.coarsen import coarsen
from keras_gdl.graph.covariance import covariance_graph
from keras_gdl.graph.graph import Graph
from keras_gdl.ops.spline.kernel_design import suggest_kernel_size
from keras_gdl.spectra.spectrum import Spectrum, spectrum
from keras_gdl.spectra.surface_spectrum import surface_spectrum
from keras_gdl.version import VERSION

__version__ = VERSION

__all__ = [
    "Backup",
    "GlobalLoss",
    "Graph",
    "GraphDataset",
    "SampledDataset",
    "Spectrum",
    "TiledDataset",
    "analysis",
    "coarsen",
    "covariance_graph",
    "datasets",
    "export_onnx",
    "export_saved_model",
    "interop",
    "layers",
    "load_graphs",
    "models",
    "ops",
    "plot",
    "save_graphs",
    "spectrum",
    "suggest_kernel_size",
    "surface_spectrum",
    "transforms",
]

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"keras-gdl needs Keras's TensorFlow backend, not {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow before importing Keras."
    )
