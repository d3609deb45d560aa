"""One SplineConv, as each implementation receives it."""

import dataclasses
from typing import Any, NamedTuple

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.tensors import Size, check_edges, check_rows, size_of

# Those that the kernels apply themselves.
ACTIVATIONS = {"linear": lambda x: x, "relu": tf.nn.relu, "elu": tf.nn.elu}


class Widths(NamedTuple):
    """What a plan for the CPU must know of a layer. All depthwise ones are alike."""

    channels: int = 0
    filters: int = 0
    depthwise: bool = False


class Problem(NamedTuple):
    """`activation(aggregate(messages) + roots @ root_kernel + bias)`: `[B, M, Cout]`.

    A `kernel` of shape `[K, Cin]` is depthwise. The aggregate is then multiplied by the
    `pointwise_kernel`. Without that, `root_kernel` is `[Cin]`, and diagonal too.

    The float tensors share one type, float32 or float64. Only the native op takes
    narrower nodes, and may then give its result in their type.
    """

    nodes: tf.Tensor  # [B, N, Cin]
    edges: tf.Tensor  # [E, 2] int64
    pseudo: tf.Tensor  # [E, D]
    kernel: tf.Tensor  # [K, Cin, Cout]
    num_targets: Size
    spline: Spline
    aggregation: str
    roots: tf.Tensor | None = None  # [B, M, C]; `nodes` itself unless bipartite.
    root_kernel: tf.Tensor | None = None  # [C, Cout]
    bias: tf.Tensor | None = None  # [Cout]
    activation: str = "linear"
    pointwise_kernel: tf.Tensor | None = None  # [Cin, Cout]

    @property
    def is_depthwise(self) -> bool:
        return bool(self.kernel.shape.rank == 2)

    @property
    def widths(self) -> Widths:
        if self.is_depthwise:
            return Widths(depthwise=True)
        return Widths(self.kernel.shape[1] or 0, self.kernel.shape[2] or 0)

    def attributes(self) -> dict[str, Any]:
        """Those that the native op and its plan share."""
        return {**dataclasses.asdict(self.spline), "aggregation": self.aggregation}

    def guard(self, tensor: tf.Tensor) -> tf.Tensor:
        """Returns `tensor` after the checks that only the running graph can make."""
        sources = size_of(self.nodes, 1)
        tensor = check_edges(self.edges, sources, self.num_targets, guarded=tensor)
        return check_rows("pseudo", self.pseudo, size_of(self.edges), "edge", tensor)

    def finish(self, aggregated: tf.Tensor) -> tf.Tensor:
        """All that follows the aggregation, in stock ops."""
        if self.pointwise_kernel is not None:
            aggregated = tf.matmul(aggregated, self.pointwise_kernel)
        if self.root_kernel is not None and self.root_kernel.shape.rank == 1:
            aggregated += self.roots * segments.for_each_row(
                self.root_kernel, self.roots
            )
        elif self.root_kernel is not None:
            aggregated += tf.matmul(self.roots, self.root_kernel)
        if self.bias is not None:
            aggregated += segments.for_each_row(self.bias, aggregated)
        return ACTIVATIONS[self.activation](aggregated)
