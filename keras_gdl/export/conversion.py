"""From a traced TensorFlow function to an `onnx_ir` model, by way of tf2onnx."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir
import tensorflow as tf
from onnx_ir.passes import common as passes
from tf2onnx import optimizer, tf_loader, tfonnx

from keras_gdl.export import repairs
from keras_gdl.ops import placeholders
from keras_gdl.ops.tracing import OPSET

# tf2onnx keeps the state of a conversion in its modules.
_LOCK = threading.Lock()

tidy = ir.passes.Sequential(
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
    passes.IdentityEliminationPass(),
    passes.DeduplicateInitializersPass(),
    passes.CommonSubexpressionEliminationPass(),
    passes.RemoveUnusedNodesPass(),
)


def convert(function: tf.types.experimental.ConcreteFunction) -> ir.Model:
    """Inputs and outputs keep their order. Graph operations stay placeholders.

    These are the steps of `tf2onnx.convert.from_function`, with just one pass of its
    optimizer, which copies the graph before each. onnxruntime does the others' work.
    """
    inputs = [x.name for x in function.inputs if x.dtype != tf.resource]
    outputs = [x.name for x in function.outputs]
    with _LOCK, _quietly(), tf.device("/cpu:0"):
        frozen = _frozen(function, inputs, outputs)
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(frozen, name="")
            converted = tfonnx.process_tf_graph(
                graph,
                continue_on_error=True,
                opset=OPSET,
                custom_rewriter=[repairs.rewrite],
                input_names=inputs,
                output_names=outputs,
            )
            # The handlers leave a Cast on most constant axes and shapes.
            converted = optimizer.ConstFoldOptimizer().optimize(converted, 0)
            model = ir.from_proto(converted.make_model(""))
    _store_captures(model.graph, function.graph)
    _unname_axes(model)
    for node in model.graph.all_nodes():
        if isinstance(meaning := meaning_of(node), placeholders.OnnxNode):
            node.op_type = meaning.op_type
            node.attributes.clear()
            for attribute in ir.convenience.convert_attributes(meaning.attributes):
                node.attributes.add(attribute)
    return tidy(model).model


def meaning_of(node: ir.Node) -> Any:
    """What a placeholder stands for, and None for any other node."""
    if node.op_type != "PyFunc":
        return None
    return placeholders.meaning_of(node.attributes["token"].as_string())


def _frozen(function: Any, inputs: list[str], outputs: list[str]) -> Any:
    """A `GraphDef` with constants for variables, and with its constants folded."""
    graph_def = function.graph.as_graph_def(add_shapes=True)
    if function.captured_inputs or graph_def.library.function:
        return tf_loader.from_function(function, inputs, outputs)
    # Freezing takes long, and only variables and control flow need it.
    with tf.Graph().as_default():
        return tf_loader.tf_optimize(inputs, outputs, graph_def)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """tf2onnx logs what it can't convert and carries on. The checks report that."""
    logger = logging.getLogger("tf2onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _unname_axes(model: ir.Model) -> None:
    """tf2onnx numbers the unknown sizes. Two copies of a body would share the numbers,
    and onnxruntime takes axes of one name to be equal."""
    for graph in model.graphs():
        for value in (*graph.inputs, *(x for node in graph for x in node.outputs)):
            if value.shape is not None:
                sizes = [x if isinstance(x, int) else None for x in value.shape]
                value.shape = ir.Shape(sizes)


def _store_captures(graph: ir.Graph, traced: tf.Graph) -> None:
    """tf2onnx takes a layer's own tensors, such as `Normalization`'s, for inputs."""
    held = {inner.name: outer for outer, inner in traced.captures}
    held = {name: x for name, x in held.items() if x.dtype != tf.resource}
    for value in [value for value in graph.inputs if value.name in held]:
        graph.inputs.remove(value)
        value.const_value = ir.tensor(held[value.name].numpy())
        graph.register_initializer(value)
