"""Describes a call as a node of one of the functions in docs/onnx-functions.md."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from keras_gdl.ops.operation import OPERATIONS
from keras_gdl.ops.placeholders import Call
from keras_gdl.ops.spline import onnx_convolution, onnx_plan
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Problem, Widths

DOMAIN = "keras_gdl"
VERSION = 1
# How many names a library knows for each function.
MAX_BODIES = 64


class Node(NamedTuple):
    name: str
    inputs: list[Any]  # None where missing. Numbers become constants.
    attributes: dict[str, Any]


def node_of(call: Call, inputs: Sequence[Any]) -> Node | None:
    """With `inputs` in place of the call's tensors. None if no function fits."""
    floats = [spec.dtype for spec in call.specs if spec.dtype.is_floating]
    is_wide, arguments = floats[:1] == [tf.float64], call.arguments_with(inputs)
    if call.function is onnx_plan.make:
        return None if is_wide else spline_plan(*arguments)
    if call.function is onnx_convolution.convolve:
        return None if is_wide else spline_conv(*arguments)
    if (operation := OPERATIONS.get(call.function)) is None:
        return None
    given = operation.named(*arguments)
    if given.get("dtype", tf.float32) != tf.float32:
        return None
    return Node(
        operation.name + "F64" * is_wide,
        [given[name] for name in operation.inputs],
        {name: kind(given[name]) for name, kind in operation.attributes.items()},
    )


def spline_plan(
    edges: Any,
    pseudo: Any,
    counts: tuple[Any, Any],
    spline: Spline,
    aggregation: str,
    forms: Any,
    widths: Widths,
) -> Node:
    attributes = _spline(spline, aggregation)
    attributes |= {name: int(value) for name, value in widths._asdict().items()}
    return Node("SplinePlan", [edges, pseudo, *counts], attributes)


def spline_conv(problem: Problem, tables: onnx_plan.PlanTables) -> Node:
    inputs = [problem.nodes, problem.edges, problem.pseudo, problem.num_targets]
    inputs += [problem.kernel, problem.roots, problem.root_kernel, problem.bias]
    attributes = _spline(problem.spline, problem.aggregation)
    attributes["activation"] = problem.activation
    inputs += tables
    if problem.pointwise_kernel is not None:
        inputs.append(problem.pointwise_kernel)
    return Node("SplineConv", inputs, attributes)


def _spline(spline: Spline, aggregation: str) -> dict[str, Any]:
    return {
        "kernel_size": list(spline.kernel_size),
        "degree": spline.degree,
        "closed": list(map(int, spline.closed)),
        "aggregation": aggregation,
    }
