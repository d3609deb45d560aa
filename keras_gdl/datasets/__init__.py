"""Loaders for public data sets. They keep their files under `KERAS_GDL_DATA`."""

from keras_gdl.datasets.lidar_hd import load_lidar_hd
from keras_gdl.datasets.linqs import load_linqs
from keras_gdl.datasets.mnist import load_mnist
from keras_gdl.datasets.mnist_superpixels import load_mnist_superpixels
from keras_gdl.datasets.planetoid import load_planetoid
from keras_gdl.datasets.rna_surfaces import load_rna_surfaces
from keras_gdl.datasets.tu import load_tu

__all__ = [
    "load_lidar_hd",
    "load_linqs",
    "load_mnist",
    "load_mnist_superpixels",
    "load_planetoid",
    "load_rna_surfaces",
    "load_tu",
]
