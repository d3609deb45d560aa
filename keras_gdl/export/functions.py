"""The functions of docs/onnx-functions.md: the name, inputs and attributes of each.

Each takes the arguments of its graph operation, with ONNX values in place of tensors.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from keras_gdl.export.forms.spline import convolution, plan
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Problem

DOMAIN = "keras_gdl"
VERSION = 1
# How many names a library knows for each function.
MAX_BODIES = 64


class Node(NamedTuple):
    name: str
    inputs: list[Any]  # None where missing. Numbers become constants.
    attributes: dict[str, Any]


def spline_plan(
    edges: Any,
    pseudo: Any,
    counts: tuple[Any, Any],
    spline: Spline,
    aggregation: str,
    forms: Any,
) -> Node:
    return Node("SplinePlan", [edges, pseudo, *counts], _spline(spline, aggregation))


def spline_conv(problem: Problem, made: plan.Plan) -> Node:
    inputs = [problem.nodes, problem.edges, problem.pseudo, problem.num_targets]
    inputs += [problem.kernel, problem.roots, problem.root_kernel, problem.bias]
    attributes = _spline(problem.spline, problem.aggregation)
    attributes["activation"] = problem.activation
    return Node("SplineConv", [*inputs, *made], attributes)


def _spline(spline: Spline, aggregation: str) -> dict[str, Any]:
    return {
        "kernel_size": list(spline.kernel_size),
        "degree": spline.degree,
        "closed": list(map(int, spline.closed)),
        "aggregation": aggregation,
    }


NODES: dict[Callable[..., Any], Callable[..., Node]] = {
    inspect.unwrap(function): node
    for function, node in [
        (plan.make, spline_plan),
        (convolution.convolve, spline_conv),
    ]
}
