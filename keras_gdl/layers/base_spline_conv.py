"""What the full, the depthwise and the separable B-spline convolutions share."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_choice
from keras_gdl.layers.base import Convolution, count_channels
from keras_gdl.ops import tensors
from keras_gdl.ops.reach import Reach
from keras_gdl.ops.spline import convolution, kernel_design
from keras_gdl.ops.spline.layout import (
    AGGREGATIONS,
    MAX_DEPTHWISE_WEIGHTS,
    Closed,
    KernelSize,
    Spline,
)
from keras_gdl.ops.spline.problem import ACTIVATIONS

Shape = tuple[int | None, ...]

_FUSED = {name: keras.activations.get(name) for name in ACTIVATIONS}


class BaseSplineConv(Convolution):
    """A subclass adds `kernel` and `root_kernel`, and may add a `pointwise_kernel`."""

    def __init__(
        self,
        filters: int,
        kernel_size: KernelSize,
        degree: int = 1,
        closed: Closed = False,
        aggregation: str = "mean",
        use_root: bool = True,
        activation: Any = None,
        use_bias: bool = True,
        *,
        root_initializer: Any = None,
        root_regularizer: Any = None,
        root_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, activation, use_bias, **kwargs)
        spline = Spline.create(kernel_size, degree, closed)
        self.kernel_size = (
            spline.kernel_size if np.ndim(kernel_size) else spline.kernel_size[0]
        )
        self.degree = spline.degree
        self.closed = spline.closed if np.ndim(closed) else spline.closed[0]
        self.aggregation = check_choice("aggregation", aggregation, AGGREGATIONS)
        self.use_root = use_root
        self.root_initializer = keras.initializers.get(root_initializer)
        self.root_regularizer = keras.regularizers.get(root_regularizer)
        self.root_constraint = keras.constraints.get(root_constraint)

    def build(
        self,
        nodes_shape: Shape,
        pseudo_shape: Shape,
        targets_shape: Shape | None = None,
    ) -> None:
        dimensions = convolution.count_dimensions(pseudo_shape)
        self._spline = Spline.create(
            self.kernel_size, self.degree, self.closed, dimensions
        )
        points, channels = (
            self._spline.control_points,
            count_channels("nodes", nodes_shape),
        )
        roots = channels
        if targets_shape is not None and self.use_root:
            roots = count_channels("targets", targets_shape)
        self.root_kernel = self.pointwise_kernel = None
        self._add_kernels(points, channels, roots)
        self.bias = self.add_bias((self._count_filters(channels),))

    def _add_kernels(self, points: int, channels: int, roots: int) -> None:
        raise NotImplementedError

    def _count_filters(self, channels: int) -> int:
        return self.filters

    def _add_depthwise_kernel(self, points: int, channels: int) -> keras.Variable:
        if points * channels > MAX_DEPTHWISE_WEIGHTS:
            raise ValueError(
                f"A depthwise kernel may have at most {MAX_DEPTHWISE_WEIGHTS:,} "
                f"weights. Received: {points:,} control points for {channels:,} "
                "channels."
            )
        # An edge's basis adds up to 1, so each output has the fan-in of one weight.
        return self.add_kernel((points, channels), 1.0)

    def call(
        self, nodes: Any, edges: Any, pseudo: Any, targets: Any = None
    ) -> tf.Tensor:
        nodes = tf.convert_to_tensor(nodes, dtype_hint=self.wide_dtype)
        # The op may take a narrow type as it comes.
        if nodes.dtype != self.compute_dtype:
            nodes = self.widen(nodes)
        pseudo = self.widen(pseudo)
        roots = nodes if targets is None else self.widen(targets)
        self._check_shapes(nodes.shape, pseudo.shape, roots.shape)
        problem = convolution.as_problem(
            *(nodes, edges, pseudo, self.kernel),
            *(self.kernel_size, self.degree, self.closed, self.aggregation),
            num_targets=tensors.size_of(roots, -2),
            is_depthwise=self.kernel.ndim == 2,
        )
        if self.use_root:
            roots = problem.nodes if roots is nodes else convolution.with_signals(roots)
            root_kernel = self.widen(self.root_kernel)
            problem = problem._replace(roots=roots, root_kernel=root_kernel)
        for name in ("bias", "pointwise_kernel"):
            if (weight := getattr(self, name)) is not None:
                problem = problem._replace(**{name: self.widen(weight)})
        fused = next((n for n, f in _FUSED.items() if f is self.activation), None)
        problem = problem._replace(activation=fused or "linear")
        output = convolution.solve(problem, nodes.shape.rank)
        if not fused:
            output = self.activation(self.widen(output))
        return tf.cast(output, self.compute_dtype)

    def usage(self, pseudo: Any) -> np.ndarray:
        """How much of a data set falls on each control point.

        Args:
            pseudo: `[E, D]` or `[E]` coordinates of the data set's edges.

        Returns:
            `[prod(kernel_size)]` shares that add up to 1. Where one is 0, that row of
            `kernel` never trains.
        """
        spline = self._built_spline()
        pseudo = kernel_design.as_coordinates(pseudo, spline.dimensions)
        return kernel_design.usage(pseudo.astype(self.wide_dtype.name), spline)

    def refit(
        self,
        kernel_size: KernelSize | None = None,
        degree: int | None = None,
        closed: Closed | None = None,
    ) -> Self:
        """A new, built layer of another layout, with the kernel closest to this one.

        Closest means the least mean square difference over `[0, 1]` on every axis. It
        is zero where the knots of the same degree are only subdivided: from `k` to
        `2k - degree` on an open axis, or to `2k` on a closed one. The name, the other
        weights and the other arguments stay as they are.

        Args:
            kernel_size: The new size, if it changes. At most 512 on an axis.
            degree: The new degree, if it changes.
            closed: Which axes are periodic now, if that changes.
        """
        old = self._built_spline()
        given = {"kernel_size": kernel_size, "degree": degree, "closed": closed}
        layout: dict[str, Any] = {
            name: getattr(self, name) if value is None else value
            for name, value in given.items()
        }
        new = Spline.create(**layout, dimensions=old.dimensions)
        kernel = kernel_design.refit(np.asarray(self.kernel, np.float64), old, new)
        layer = self.from_config({**self.get_config(), **layout})
        roots = None if self.root_kernel is None else (None, self.root_kernel.shape[0])
        layer.build((None, kernel.shape[1]), (None, old.dimensions), roots)
        layer.kernel.assign(kernel)
        for name in ("root_kernel", "pointwise_kernel", "bias"):
            if getattr(self, name) is not None:
                getattr(layer, name).assign(getattr(self, name))
        return layer

    def _reach(self) -> Reach:
        total = (
            f"{self._title} adds up its edges, and a sum over a sample is too small. "
            'Give it aggregation="mean", or keep all edges with None in `fanouts`.'
        )
        return Reach(1, total=total if self.aggregation == "sum" else None)

    def _built_spline(self) -> Spline:
        if not self.built:
            raise ValueError(
                f"The layer `{self.name}` has no kernel yet: call it first."
            )
        return self._spline

    def _check_shapes(
        self, nodes: tf.TensorShape, pseudo: tf.TensorShape, roots: tf.TensorShape
    ) -> None:
        if convolution.count_dimensions(pseudo) != self._spline.dimensions:
            raise ValueError(
                f"This layer was built for `pseudo` of shape (None, "
                f"{self._spline.dimensions}). Received: shape {pseudo}."
            )
        tensors.check_nodes("nodes", nodes)
        channels = self.root_kernel.shape[0] if self.root_kernel is not None else None
        expected = nodes[:-2].concatenate([None, channels])
        if not expected.is_compatible_with(roots):
            raise ValueError(
                f"The root term needs `targets`, or else `nodes`, of shape {expected}. "
                f"Received: shape {roots}."
            )

    def get_config(self) -> dict[str, Any]:
        return self.config_with(
            *("kernel_size", "degree", "closed", "aggregation", "use_root"),
            *("root_initializer", "root_regularizer", "root_constraint"),
        )
