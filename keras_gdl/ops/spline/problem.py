"""One SplineConv, as each implementation receives it."""

from typing import NamedTuple

import tensorflow as tf

from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.tensors import Size, check_edges, check_rows, size_of


class Problem(NamedTuple):
    """The float tensors share one type, float32 or float64."""

    nodes: tf.Tensor  # [B, N, Cin]
    edges: tf.Tensor  # [E, 2] int64
    pseudo: tf.Tensor  # [E, D]
    kernel: tf.Tensor  # [K, Cin, Cout]
    num_targets: Size
    spline: Spline
    aggregation: str

    def guard(self, tensor: tf.Tensor) -> tf.Tensor:
        """Returns `tensor` after the checks that only the running graph can make."""
        sources = size_of(self.nodes, 1)
        tensor = check_edges(self.edges, sources, self.num_targets, guarded=tensor)
        return check_rows("pseudo", self.pseudo, size_of(self.edges), "edge", tensor)
