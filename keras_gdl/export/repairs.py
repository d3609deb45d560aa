"""Corrections to tf2onnx's stock conversions.

`rewrite` is a `custom_rewriter`, so it holds for one conversion alone. It runs before
the stock handlers, which get every node that no repair has finished.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from tf2onnx import tf_loader
from tf2onnx.graph import Graph, Node
from tf2onnx.utils import make_name

from keras_gdl.internals.tf2onnx import read_from_outer_scope

_REDUCTIONS = {
    "UnsortedSegmentSum": "add",
    "UnsortedSegmentProd": "mul",
    "UnsortedSegmentMax": "max",
    "UnsortedSegmentMin": "min",
}
_NEUTRAL = {"Any": False, "All": True, "Sum": 0}


def rewrite(graph: Graph, _: list[Node]) -> list[Node]:
    graph.delete_unused_nodes(graph.outputs)
    for node in list(graph.get_nodes()):
        if node.type in _REPAIRS and not node.need_skip():
            _REPAIRS[node.type](graph, node)
    return graph.get_nodes()


def rewrite_the_rest(graph: Graph) -> None:
    """For a handler: finishes the nodes that the stock handlers haven't reached."""
    for node in list(graph.get_nodes()):
        repair = _REPAIRS.get(node.type)
        # Placeholders, loops and reductions leave their nodes to other handlers.
        is_final = node.type != "PyFunc" and repair not in (_loop, _whole_reduction)
        if repair and is_final and not node.need_skip():
            repair(graph, node)


def _keep(graph: Graph, node: Node) -> None:
    """The stock comparisons round integers to float32 first. Placeholders stay too."""
    node.skip_conversion = True


def _select(graph: Graph, node: Node) -> None:
    """The stock one multiplies and adds, so a NaN that wasn't chosen spreads."""
    if _dtype_of(graph, node).name in ("float32", "float64", "int32", "int64"):
        _become(graph, node, "Where", *node.input)


def _floor_division(graph: Graph, node: Node) -> None:
    """The stock ones round integers toward zero."""
    if _dtype_of(graph, node).kind not in "iu":
        return
    dividend, divisor = node.input
    if node.type == "FloorMod":
        _become(graph, node, "Mod", dividend, divisor)
    else:
        remainder = _add(graph, node, "Mod", dividend, divisor)
        multiple = _add(graph, node, "Sub", dividend, remainder)
        _become(graph, node, "Div", multiple, divisor)


def _loop(graph: Graph, node: Node) -> None:
    """What the body captures comes last among the loop's variables, and onnxruntime
    would return a copy of each."""
    body = tf_loader.find_function(node.get_attr_str("body"))
    for index in reversed(range(2, len(node.input))):
        source = body.get_node_by_output(body.outputs[index])
        while source.type == "Identity":
            source = source.inputs[0]
        is_used = graph.find_output_consumers(node.output[index])
        if is_used or source.output[0] != body.input_names[index]:
            break
        read_from_outer_scope(body, body.input_names[index])


def _reshape(graph: Graph, node: Node) -> None:
    """By default ONNX reads a size of 0 as the input's size on that axis."""
    shape = _add(graph, node, "Cast", node.input[1], to=onnx.TensorProto.INT64)
    _become(graph, node, "Reshape", node.input[0], shape, allowzero=1)


def _whole_reduction(graph: Graph, node: Node) -> None:
    """The CUDA provider refuses to reduce an empty axis, so this adds an element."""
    shape = graph.get_shape(node.input[0])
    if graph.get_shape(node.output[0]) != [] or (shape and min(shape) > 0):
        return
    neutral = _constant(graph, node, [_NEUTRAL[node.type]], _dtype_of(graph, node))
    values = _add(graph, node, "Reshape", node.input[0], _constant(graph, node, [-1]))
    values = _add(graph, node, "Concat", values, neutral, axis=0)
    graph.replace_inputs(node, [values, _constant(graph, node, [0])])


def _shifted_by_one(graph: Graph, node: Node) -> None:
    """There are no stock ones. Keras's activations call these, "gelu" among them."""
    one = _constant(graph, node, 1, _dtype_of(graph, node))
    if node.type == "Erfc":
        _become(graph, node, "Sub", one, _add(graph, node, "Erf", *node.input))
    else:
        _become(graph, node, "Sub", _add(graph, node, "Exp", *node.input), one)


def _segment_reduction(graph: Graph, node: Node) -> None:
    """The stock one builds `[segments, largest size, C]`, and fails without elements.

    This scatters the rows. A negative key drops its row, into a spare first segment.
    """
    add, constant = (functools.partial(f, graph, node) for f in (_add, _constant))
    values, keys, count = node.input
    reduction, key_shape = _REDUCTIONS[node.type], graph.get_shape(keys)
    if key_shape is None:
        node.skip_conversion = True  # Left as it is, which export then reports.
        return
    dtype = _dtype_of(graph, node)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    empty = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    keys, count = (add("Cast", x, to=onnx.TensorProto.INT64) for x in (keys, count))
    one, rank = constant([1]), len(key_shape)

    rows = add("Flatten", values, axis=rank)
    keys = add("Max", add("Add", add("Flatten", keys, axis=rank), one), constant(0))
    height = add("Reshape", count, one)
    shape = add("Concat", add("Add", height, one), add("Shape", rows, start=1), axis=0)
    segments = add(
        "ScatterElements",
        add("Expand", constant(empty, dtype), shape),
        add("Expand", keys, add("Shape", rows)),
        rows,
        reduction=reduction,
    )
    segments = add("Slice", segments, one, constant([np.iinfo(np.int64).max]))
    shape = add("Concat", height, add("Shape", values, start=rank), axis=0)
    _become(graph, node, "Reshape", segments, shape, allowzero=1)


def _add(
    graph: Graph, near: Node, op_type: str, *inputs: str, **attributes: Any
) -> str:
    made = graph.make_node(op_type, inputs, attributes, op_name_scope=near.name)
    return made.output[0]


def _constant(graph: Graph, near: Node, value: Any, dtype: Any = np.int64) -> str:
    return graph.make_const(make_name(near.name), np.array(value, dtype)).output[0]


def _become(
    graph: Graph, node: Node, op_type: str, *inputs: str, **attributes: Any
) -> None:
    node.type, node.skip_conversion = op_type, True
    node.attr.clear()
    for name, value in attributes.items():
        node.set_attr(name, value)
    graph.replace_inputs(node, list(inputs))


def _dtype_of(graph: Graph, node: Node) -> np.dtype:
    return onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.output[0]))


_REPAIRS: dict[str, Callable[[Graph, Node], None]] = {
    "Reshape": _reshape,
    "SelectV2": _select,
    **dict.fromkeys(["Less", "Greater", "PyFunc"], _keep),
    **dict.fromkeys(["FloorMod", "FloorDiv"], _floor_division),
    **dict.fromkeys(["While", "StatelessWhile"], _loop),
    **dict.fromkeys(["Erfc", "Expm1"], _shifted_by_one),
    **dict.fromkeys(_NEUTRAL, _whole_reduction),
    **dict.fromkeys(_REDUCTIONS, _segment_reduction),
}
