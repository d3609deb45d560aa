"""The public SplineConv functions: they check their inputs and choose a path."""

from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_choice, check_integer
from keras_gdl.ops import tensors
from keras_gdl.ops.spline import basis, dispatch
from keras_gdl.ops.spline.layout import AGGREGATIONS, Closed, KernelSize, Spline
from keras_gdl.ops.spline.problem import Problem

MAX_BASIS_SIZE = 2**31 - 1


@tf.autograph.experimental.do_not_convert
def spline_conv(
    nodes: Any,
    edges: Any,
    pseudo: Any,
    kernel: Any,
    kernel_size: KernelSize,
    degree: int = 1,
    closed: Closed = False,
    aggregation: str = "mean",
    *,
    num_targets: Any = None,
) -> tf.Tensor:
    """Aggregates `nodes[source] @ g(pseudo)` over each target's edges.

    `g(u)` is the sum over control points `p` of `B_p(u) * kernel[p]`. This is
    `layers.SplineConv` without its root term, bias and activation.

    Args:
        nodes: `[N, Cin]` or `[B, N, Cin]` features, of any float type.
        edges: `[E, 2]` rows of `(source, target)`.
        pseudo: `[E, D]` or `[E]` coordinates in `[0, 1]`.
        kernel: `[prod(kernel_size), Cin, Cout]` weights, axis 0 varying fastest.
        kernel_size: Control points per axis: one integer, or one for each axis.
        degree: The B-splines' degree, 1 to 7.
        closed: Whether an axis is periodic: one value, or one for each axis.
        aggregation: `"mean"`, `"sum"` or `"max"`.
        num_targets: The number of targets of a bipartite graph. Defaults to `N`.

    Returns:
        `[num_targets, Cout]` or `[B, num_targets, Cout]`, of the type of `nodes`.

    Example:

    >>> kernel = np.array([10.0, 20.0, 30.0]).reshape(3, 1, 1)
    >>> gdl.ops.spline_conv([[1.0], [2.0]], [[0, 1]], [0.25], kernel, 3).numpy()
    array([[ 0.], [15.]], dtype=float32)
    """
    nodes = _as_float_tensor("nodes", nodes)
    problem = as_problem(
        *(nodes, edges, pseudo, kernel, kernel_size, degree, closed, aggregation),
        num_targets=num_targets,
    )
    return tf.cast(solve(problem, nodes.shape.rank), nodes.dtype)


def as_problem(
    nodes: tf.Tensor,
    edges: Any,
    pseudo: Any,
    kernel: Any,
    kernel_size: KernelSize,
    degree: int,
    closed: Closed,
    aggregation: str,
    *,
    num_targets: Any,
    is_depthwise: bool = False,
) -> Problem:
    """Checks and converts the arguments of `spline_conv`."""
    tensors.check_nodes("nodes", nodes.shape)
    dtype = tensors.at_least_float32(nodes.dtype)
    edges = tensors.as_edges(edges)
    pseudo = tensors.as_floats(pseudo, dtype)
    spline = Spline.create(kernel_size, degree, closed, count_dimensions(pseudo.shape))
    if not pseudo.shape[:1].is_compatible_with(edges.shape[:1]):
        raise ValueError(
            "`pseudo` must have one row for each edge. Received: `pseudo` of shape "
            f"{pseudo.shape} and `edges` of shape {edges.shape}."
        )
    kernel = tensors.as_floats(kernel, dtype)
    expected = (spline.control_points, nodes.shape[-1], None)[: 3 - is_depthwise]
    if not kernel.shape.is_compatible_with(expected):
        axes = "channels" if is_depthwise else "channels, filters"
        raise ValueError(
            f"`kernel` must have shape [prod(kernel_size), {axes}] = "
            f"{expected}. Received: `kernel` of shape {kernel.shape} for `nodes` of "
            f"shape {nodes.shape}."
        )
    if num_targets is None:
        num_targets = tensors.size_of(nodes, -2)
    elif tf.is_tensor(num_targets):
        num_targets = tf.cast(num_targets, tf.int64)
    else:
        num_targets = check_integer("num_targets", num_targets, low=0)
    if not dispatch.takes_as_it_is(nodes.dtype):
        nodes = tf.cast(nodes, dtype)
    return Problem(
        with_signals(nodes),
        edges,
        _as_matrix(pseudo),
        kernel,
        num_targets,
        spline,
        check_choice("aggregation", aggregation, AGGREGATIONS),
    )


def solve(problem: Problem, rank: int) -> tf.Tensor:
    """The output, with the rank that the caller's nodes had."""
    output = dispatch.convolve(problem)
    return output if rank == 3 else tf.squeeze(output, 0)


def with_signals(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 3 else tf.expand_dims(x, 0)


@tf.autograph.experimental.do_not_convert
def spline_basis(
    pseudo: Any, kernel_size: KernelSize, degree: int = 1, closed: Closed = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """The B-spline basis functions that are non-zero at each coordinate.

    Args:
        pseudo: `[E, D]` or `[E]` coordinates in `[0, 1]`.
        kernel_size: Control points per axis: one integer, or one for each axis.
        degree: The B-splines' degree, 1 to 7.
        closed: Whether an axis is periodic: one value, or one for each axis.

    Returns:
        The functions' values, of the type of `pseudo`, and their control points' int64
        indices. Both are `[E, (degree + 1)**D]`, with axis 0 varying fastest.

    Example:

    >>> values, indices = gdl.ops.spline_basis([0.5], kernel_size=5, degree=2)
    >>> values.numpy(), indices.numpy()
    (array([[0.125, 0.75 , 0.125]], dtype=float32), array([[1, 2, 3]]))
    """
    pseudo = _as_float_tensor("pseudo", pseudo)
    spline = Spline.create(kernel_size, degree, closed, count_dimensions(pseudo.shape))
    if (pseudo.shape[0] or 0) * spline.support > MAX_BASIS_SIZE:
        raise ValueError(
            f"The basis may have at most {MAX_BASIS_SIZE:,} values. Received: "
            f"{pseudo.shape[0]:,} coordinates with {spline.support:,} values each. "
            "Evaluate fewer at once; `spline_conv` never stores the basis."
        )
    widened = tf.cast(_as_matrix(pseudo), tensors.at_least_float32(pseudo.dtype))
    values, indices = basis.evaluate_from_floor(widened, spline)
    return tf.cast(values, pseudo.dtype), indices


def count_dimensions(pseudo_shape: Any) -> int:
    shape = tf.TensorShape(pseudo_shape)
    tensors.check_rank("pseudo", shape, {2: "[num_edges, D]", 1: "[num_edges]"})
    if shape.rank == 2 and shape[1] is None:
        raise ValueError(f"The last size of `pseudo` must be known. Received: {shape}.")
    return shape[1] if shape.rank == 2 else 1


def _as_matrix(pseudo: tf.Tensor) -> tf.Tensor:
    return tf.expand_dims(pseudo, 1) if pseudo.shape.rank == 1 else pseudo


def _as_float_tensor(name: str, values: Any) -> tf.Tensor:
    values = tf.convert_to_tensor(values)
    if not values.dtype.is_floating:
        raise ValueError(f"`{name}` must hold floats. Received: {values.dtype.name}.")
    return values
