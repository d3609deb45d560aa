"""Pictures of kernels and graphs. Each function returns a matplotlib figure.

They need matplotlib, which the `plot` extra installs.
"""

from keras_gdl.plot.graphs import eigenvectors, hierarchy, impulse_response
from keras_gdl.plot.kernels import kernel, usage
from keras_gdl.plot.segmentation import labels

__all__ = ["eigenvectors", "hierarchy", "impulse_response", "kernel", "labels", "usage"]
