"""SplineConv on the custom op, and the op's gradients."""

import tensorflow as tf

from keras_gdl.internals.tensorflow import unwatched_inputs
from keras_gdl.ops.spline import plan, portable
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Problem
from keras_gdl.ops.tensors import size_of
from keras_gdl.runtime import library

# Where the differentiable inputs stand, in both ops.
_TERMS = {"root_kernel": 4, "bias": 5, "pointwise_kernel": 6}
_INPUTS = {"nodes": 0, "pseudo": 2, "kernel": 3, **_TERMS}
_PLAN, _UPSTREAM = 7, 8


def convolve(problem: Problem, product: str | None = None) -> tf.Tensor:
    """`product` is the op's attribute where there is a GPU, and else None."""
    is_fused = problem.roots is None or problem.roots is problem.nodes
    fused = problem if is_fused else Problem(*problem[:7])
    missing = tf.zeros([0], problem.kernel.dtype)
    terms = {name: getattr(fused, name) for name in _TERMS}
    output, *_ = library.load().keras_gdl_spline_conv(
        *fused[:4],
        **{name: missing if x is None else x for name, x in terms.items()},
        num_targets=fused.num_targets,
        activation=fused.activation,
        product=product or "auto",
        **plan.shared_plan(fused, False, for_gpu=product is not None)._asdict(),
        **fused.attributes(),
    )
    if is_fused:
        return output
    return problem.finish(tf.cast(output, problem.kernel.dtype))


def _problem_of(op: tf.Operation, upstream: tf.Tensor) -> Problem:
    upstream = tf.ensure_shape(upstream, [None] * 3)
    nodes, edges, pseudo, kernel, *terms = op.inputs[:_PLAN]
    root_kernel, bias, pointwise = (
        None if _is_missing(term) else term for term in terms
    )
    sizes, degree, closed = map(op.get_attr, ("kernel_size", "degree", "closed"))
    return Problem(
        *(nodes, edges, pseudo, kernel),
        size_of(upstream, 1),
        Spline(tuple(sizes), degree, tuple(closed)),
        tf.compat.as_str(op.get_attr("aggregation")),
        *(nodes, root_kernel, bias),
        tf.compat.as_str(op.get_attr("activation")),
        pointwise,
    )


def _is_for_gpu(op: tf.Operation) -> bool:
    return not _is_missing(op.inputs[-1])


def _is_missing(tensor: tf.Tensor) -> bool:
    return bool(tensor.shape == [0])


@tf.RegisterGradient("KerasGdlSplineConv")
def _first_derivatives(
    op: tf.Operation, upstream: tf.Tensor, *_: None
) -> list[tf.Tensor | None]:
    problem = _problem_of(op, upstream := tf.convert_to_tensor(upstream))
    unwatched = unwatched_inputs(op)
    needed = [
        name
        for name, index in _INPUTS.items()
        if index not in unwatched and getattr(problem, name) is not None
    ]
    reverse = plan.PlanInputs(op.inputs[_PLAN], op.inputs[-1])
    if not _is_missing(reverse.plan):
        reverse = plan.shared_plan(problem, True, _is_for_gpu(op))
    output, winners, aggregated = op.outputs
    if problem.activation == "linear":
        output = tf.zeros([0], output.dtype)  # So that it can be freed.

    gradients: list[tf.Tensor | None] = [None] * len(op.inputs)
    # The gradient for `pseudo` is an op of its own, so that a graph which doesn't use
    # it drops it. The others share their work.
    for is_pseudo in (False, True):
        wanted = [name for name in needed if (name == "pseudo") == is_pseudo]
        if not wanted:
            continue
        results = library.load().keras_gdl_spline_conv_grad(
            *op.inputs[:_PLAN],
            *(reverse.plan, upstream, winners, output, aggregated, reverse.plan_label),
            activation=problem.activation,
            product=op.get_attr("product"),
            **problem.attributes(),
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
    problem = _problem_of(op, op.inputs[_UPSTREAM])
    # Copies, as one tensor may be several inputs, each of which gets its own share.
    copies = {
        name: tf.identity(tensor)
        for name in _INPUTS
        if (tensor := getattr(problem, name)) is not None
    }
    variables = {_INPUTS[name]: copy for name, copy in copies.items()}
    variables[_UPSTREAM] = tf.identity(op.inputs[_UPSTREAM])
    used = [
        (copies[name], cotangent)
        for name, cotangent in zip(_INPUTS, cotangents, strict=True)
        if op.get_attr(f"for_{name}") and cotangent is not None
    ]
    with tf.GradientTape() as outer:
        outer.watch(variables)
        with tf.GradientTape() as inner:
            inner.watch(variables)
            nodes = tf.cast(copies["nodes"], problem.kernel.dtype)
            wide = problem._replace(**{**copies, "nodes": nodes}, roots=nodes)
            output = tf.cast(portable.convolve(wide), problem.nodes.dtype)
        first = inner.gradient(output, [x for x, _ in used], variables[_UPSTREAM])
        total = tf.add_n(
            [
                tf.reduce_sum(tf.cast(g, nodes.dtype) * tf.cast(c, nodes.dtype))
                for g, (_, c) in zip(first, used, strict=True)
            ]
        )
    results = outer.gradient(total, variables, unconnected_gradients="zero")
    return [results.get(index) for index in range(len(op.inputs))]
