"""Lowers the placeholders under Keras's own `model.export(format="onnx")`.

Keras passes tf2onnx no hook, so this is a handler for all conversions, from the first
such export on. It is one for `PyFunc`, which has none, and it leaves a user's own as it
finds it.
"""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from keras_gdl.ops import placeholders, tracing


def register() -> None:
    from tf2onnx.handler import tf_op

    tf_op.register_handler(_expand, tracing.OPSET, ["PyFunc"], "", {})


def _expand(graph: Any, node: Any, **_: Any) -> None:
    call = placeholders.meaning_of(node.get_attr_value("token").decode())
    if call is None:
        return
    # These take a second to import.
    import onnx
    from tf2onnx.graph import GraphUtil

    from keras_gdl.export import repairs
    from keras_gdl.internals.tf2onnx import inside_another_conversion

    # The layers around a graph layer get the repairs too.
    repairs.rewrite_the_rest(graph)
    # Another thread is outside the graph and the session that tf2onnx has entered.
    with inside_another_conversion(), ThreadPoolExecutor(1) as outside:
        proto = outside.submit(_lowered, call).result()
    body = onnx.compose.add_prefix_graph(proto.graph, f"{node.name}/")
    for tensor in body.initializer:
        graph.make_const(tensor.name, onnx.numpy_helper.to_array(tensor))
    for value, given in zip(body.input, node.input, strict=True):
        graph.make_node("Identity", [given], outputs=[value.name])
    for step in body.node:
        graph.make_node(
            step.op_type,
            step.input,
            {x.name: x for x in step.attribute if not x.HasField("g")},
            outputs=list(step.output),
            name=step.name,
            branches={
                x.name: GraphUtil.create_graph_from_onnx_graph(x.g, tracing.OPSET)
                for x in step.attribute
                if x.HasField("g")
            },
        )
    for old, new in zip(node.output, body.output, strict=True):
        graph.copy_dtype(old, new.name)
        graph.copy_shape(old, new.name)
        graph.replace_all_inputs(old, new.name)
    graph.remove_node(node.name)


def _lowered(call: placeholders.Call) -> Any:
    """A model of this call alone. onnxruntime finds what several have in common."""
    import onnx_ir as ir

    from keras_gdl.export import conversion, lowering

    alone = functools.partial(tracing.as_placeholder, call.function)
    model = conversion.convert(call._replace(function=alone).trace())
    lowering.lower(model, native=False)
    return ir.to_proto(model)
