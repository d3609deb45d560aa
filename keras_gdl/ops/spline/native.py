"""SplineConv on the custom op, and the op's gradients."""

from typing import Any

import tensorflow as tf

from keras_gdl.native import library
from keras_gdl.ops.spline import portable
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Problem
from keras_gdl.ops.tensors import size_of

# Where the differentiable inputs stand, in both ops.
_INPUTS = {"nodes": 0, "pseudo": 2, "kernel": 3}


def convolve(problem: Problem) -> tf.Tensor:
    spline = problem.spline
    aggregated = library.load().keras_gdl_spline_conv(
        *problem[:4],
        num_targets=problem.num_targets,
        kernel_size=spline.kernel_size,
        degree=spline.degree,
        closed=spline.closed,
        aggregation=problem.aggregation,
    )[0]
    return problem.finish(aggregated)


def _attributes(op: tf.Operation) -> dict[str, Any]:
    names = ("kernel_size", "degree", "closed", "aggregation")
    return {name: op.get_attr(name) for name in names}


@tf.RegisterGradient("KerasGdlSplineConv")
def _first_derivatives(
    op: tf.Operation, upstream: tf.Tensor, _: None
) -> list[tf.Tensor | None]:
    unwatched = getattr(op, "skip_input_indices", None) or ()
    gradients: list[tf.Tensor | None] = [None] * len(op.inputs)
    # The first two share their work. The third is an op of its own, so that a graph
    # which doesn't use it drops it.
    for group in (("nodes", "kernel"), ("pseudo",)):
        wanted = [name for name in group if _INPUTS[name] not in unwatched]
        if not wanted:
            continue
        results = library.load().keras_gdl_spline_conv_grad(
            *op.inputs[:4],
            upstream=upstream,
            winners=op.outputs[1],
            **_attributes(op),
            **{f"for_{name}": name in wanted for name in _INPUTS},
        )
        for name in wanted:
            gradients[_INPUTS[name]] = getattr(results, f"{name}_gradient")
    return gradients


@tf.RegisterGradient("KerasGdlSplineConvGrad")
def _second_derivatives(
    op: tf.Operation, *cotangents: tf.Tensor | None
) -> list[tf.Tensor | None]:
    """Differentiates the portable path's gradients, which are the same function."""
    nodes, edges, pseudo, kernel, upstream, _ = op.inputs
    sizes, degree, closed, aggregation = _attributes(op).values()
    problem = Problem(
        *(nodes, edges, pseudo, kernel, size_of(upstream, 1)),
        Spline(tuple(sizes), degree, tuple(closed)),
        tf.compat.as_str(aggregation),
    )
    used = [
        (op.inputs[index], cotangent)
        for (name, index), cotangent in zip(_INPUTS.items(), cotangents, strict=True)
        if op.get_attr(f"for_{name}") and cotangent is not None
    ]
    variables = [nodes, pseudo, kernel, upstream]
    with tf.GradientTape() as outer:
        outer.watch(variables)
        with tf.GradientTape() as inner:
            inner.watch(variables)
            output = portable.convolve(problem)
        first = inner.gradient(output, [tensor for tensor, _ in used], upstream)
        total = tf.add_n(
            [tf.reduce_sum(g * c) for g, (_, c) in zip(first, used, strict=True)]
        )
    for_nodes, *others = outer.gradient(total, variables, unconnected_gradients="zero")
    return [for_nodes, None, *others, None]
