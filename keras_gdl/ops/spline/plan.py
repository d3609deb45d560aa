"""Gives all convolutions on one geometry the same plan, within a trace.

A plan is only ever a saving. A convolution that gets none, or one for other numbers
of nodes, plans for itself.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from keras_gdl.ops.spline.problem import Problem
from keras_gdl.ops.tensors import size_of
from keras_gdl.runtime import library

# A graph holds its plans in this collection, so they go when it goes.
_PLANS = object()
# Each layer puts its own copy of these between the user's tensor and the op.
_CONVERSIONS = {
    *("Cast", "EnsureShape", "ExpandDims"),
    *("Identity", "IdentityN", "StopGradient"),
}

tf.no_gradient("KerasGdlSplinePlan")
tf.no_gradient("KerasGdlSplineGpuPlan")


class PlanInputs(NamedTuple):
    """As the convolution's ops take it. Only a GPU's plan has a label."""

    plan: tf.Tensor
    plan_label: tf.Tensor


def shared_plan(problem: Problem, backward: bool, for_gpu: bool) -> PlanInputs:
    geometry = (problem.edges, problem.pseudo)
    if tf.executing_eagerly() or not all(map(tf.is_symbolic_tensor, geometry)):
        return PlanInputs(_missing(), _missing())
    collection = tf.compat.v1.get_default_graph().get_collection_ref(_PLANS)
    if not collection:
        collection.append(({}, Counter()))
    plans, users = collection[0]

    edges, pseudo = map(_origin, geometry)
    key = (edges, pseudo, problem.spline, problem.aggregation, for_gpu)
    is_constant = edges[0].type == "Const"
    users[key] += not backward
    # On a GPU both passes work from the sources, as a full layer's maxima do.
    sends = problem.aggregation == "max" and not problem.is_depthwise
    backward = backward and not for_gpu and not sends
    # A lone pass expands each tile as it goes, which is as fast and saves the memory.
    if backward and users[key] == 1 and not is_constant:
        return PlanInputs(_missing(), _missing())
    by_widths = plans.setdefault((key, backward), {})
    widths = None if for_gpu else problem.widths
    if widths not in by_widths:
        # The op compares the inputs with the last ones, but can't read a GPU's.
        remember = is_constant and (not for_gpu or pseudo[0].type == "Const")
        attributes = {**problem.attributes(), "remember": remember}
        by_widths[widths] = (
            _for_gpu(problem, attributes)
            if for_gpu
            else _for_cpu(problem, attributes, backward, by_widths.values())
        )
    return by_widths[widths]


def _for_gpu(problem: Problem, attributes: dict[str, Any]) -> PlanInputs:
    counts = size_of(problem.nodes, -2), problem.num_targets
    make = library.load().keras_gdl_spline_gpu_plan
    return PlanInputs(*make(problem.edges, problem.pseudo, *counts, **attributes))


def _for_cpu(
    problem: Problem,
    attributes: dict[str, Any],
    backward: bool,
    earlier: Iterable[PlanInputs],
) -> PlanInputs:
    """The op knows which widths take the same route, and passes their plan on."""
    plan = library.load().keras_gdl_spline_plan(
        *(
            problem.edges,
            problem.pseudo,
            size_of(problem.nodes, 1),
            problem.num_targets,
        ),
        [other.plan for other in earlier],
        backward=backward,
        **problem.widths._asdict(),
        **attributes,
    )
    return PlanInputs(plan, _missing())


def _missing() -> tf.Tensor:
    return tf.zeros([0], tf.uint8)


def _origin(tensor: tf.Tensor) -> tuple[tf.Operation, int, Hashable]:
    """The op and output that a tensor was converted from, and the types on the way."""
    types = []
    while tensor.op.type in _CONVERSIONS:
        if tensor.op.type == "Cast":
            types.append(tensor.dtype)
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor.op, tensor.value_index, tuple(types)
