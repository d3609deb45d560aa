"""Turns each placeholder into a call of an ONNX function, and inlines those that go."""

import collections
import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import tensorflow as tf
from onnx_ir.passes import common as passes

from keras_gdl.export import functions
from keras_gdl.export.conversion import convert, meaning_of, tidy
from keras_gdl.ops import placeholders, tracing
from keras_gdl.ops.operation import OPERATIONS
from keras_gdl.ops.placeholders import Call
from keras_gdl.ops.spline import dispatch, onnx_convolution, onnx_plan

# For the functions that no library knows, until they are inlined.
_PASSING = "keras_gdl.passing"


def lower(model: ir.Model, native: bool) -> None:
    """Leaves standard operators alone or, if `native`, our domain's functions too."""
    writer = _Writer(model, native)
    convolutions: dict[Any, list[ir.Node]] = collections.defaultdict(list)
    # From the outputs back, so that it is known which results are used.
    for node in reversed(list(model.graph.all_nodes())):
        if not isinstance(call := meaning_of(node), Call):
            continue
        if call.function is inspect.unwrap(dispatch.convolve):
            [problem] = call.arguments_with(node.inputs)
            geometry = problem.edges, problem.pseudo, problem.spline
            convolutions[node.graph, *geometry, problem.aggregation].insert(0, node)
        elif _is_fixed(call, node):
            _replace(node, _evaluate(call, node))
        else:
            _replace(node, writer.call(*_needed_part(call, node), before=node))
    for nodes in convolutions.values():
        _lower_convolutions(nodes, writer)
    passes.InlinePass(lambda function: function.domain == _PASSING)(model)
    tidy(model)
    passes.RemoveUnusedFunctionsPass()(model)
    passes.RemoveUnusedOpsetsPass()(model)
    passes.NameFixPass()(model)


def _is_fixed(call: Call, node: ir.Node) -> bool:
    return call.function in OPERATIONS and all(
        x and x.is_initializer() for x in node.inputs
    )


def _evaluate(call: Call, node: ir.Node) -> list[ir.Value]:
    """A fixed graph's coordinates become constants, which the library plans once."""
    inputs: Sequence[Any] = node.inputs
    arrays = [tf.constant(value.const_value.numpy()) for value in inputs]
    results = OPERATIONS[call.function](*call.arguments_with(arrays))
    constants = [
        ir.node("Constant", [], {"value": ir.tensor(result.numpy())})
        for result in tf.nest.flatten(results)
    ]
    node.prepend(constants)
    return [constant.outputs[0] for constant in constants]


def _needed_part(call: Call, node: ir.Node) -> tuple[Call, Sequence[Any]]:
    """What only an unused result needs must not become an input of the file."""
    if (operation := OPERATIONS.get(call.function)) is None:
        return call, node.inputs
    given = operation.named(*call.arguments_with(node.inputs))
    specs = operation.named(*call.arguments)
    for name, place in operation.only_for.items():
        if not (node.outputs[place].uses() or node.outputs[place].is_graph_output()):
            given[name] = specs[name] = None
    inputs = [x for x in given.values() if isinstance(x, ir.Value)]
    return Call(call.function, tuple(specs.values())), inputs


def _lower_convolutions(nodes: list[ir.Node], writer: "_Writer") -> None:
    """Layers on one geometry: one plan, and then a convolution for each."""
    calls = [meaning_of(node) for node in nodes]
    forms = frozenset(onnx_convolution.choose_form(*call.arguments) for call in calls)
    [specs], [first] = calls[0].arguments, calls[0].arguments_with(nodes[0].inputs)
    count, sources = tf.TensorSpec([], tf.int64), Call(_count_sources, (specs.nodes,))
    inputs = [first.edges, first.pseudo, *writer.call(sources, [first.nodes], nodes[0])]
    if isinstance(first.num_targets, ir.Value):
        inputs.append(first.num_targets)
    geometry = specs.edges, specs.pseudo, (count, specs.num_targets), specs.spline
    # The widest layer gains most from the plan. One that it doesn't fit makes its own.
    widths = max(
        (call.arguments[0].widths for call in calls),
        key=lambda widths: widths.channels * widths.filters,
    )
    planning = Call(onnx_plan.make, (*geometry, specs.aggregation, forms, widths))
    made = writer.call(planning, inputs, before=nodes[0])
    for node, call in zip(nodes, calls, strict=True):
        call = Call(onnx_convolution.convolve, (*call.arguments, _body(planning)[1]))
        _replace(node, writer.call(call, [*node.inputs, *made], before=node))


def _count_sources(nodes: tf.Tensor) -> tf.Tensor:
    return tf.shape(nodes, tf.int64)[1]


def _replace(placeholder: ir.Node, results: Sequence[ir.Value]) -> None:
    """A function may have further results, which the operation lacks."""
    specs = tf.nest.flatten(placeholders.results_of(meaning_of(placeholder)))
    specs = [spec for spec in specs if spec is not None]
    for old, new, spec in zip(placeholder.outputs, results, specs, strict=False):
        new.dtype = ir.DataType.from_numpy(np.dtype(spec.dtype.as_numpy_dtype))
        new.shape, new.name = ir.Shape(spec.shape.as_list()), old.name
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    assert placeholder.graph is not None
    placeholder.graph.remove(placeholder, safe=True)


class _Writer:
    """Adds calls to a model, and one function for all that are equal."""

    def __init__(self, model: ir.Model, native: bool) -> None:
        self._model, self._native = model, native
        self._functions: dict[Call, ir.Function] = {}
        self._bodies: collections.Counter[tuple[str, str]] = collections.Counter()

    def call(
        self, call: Call, inputs: Sequence[Any], before: ir.Node
    ) -> Sequence[ir.Value]:
        if call not in self._functions:
            self._functions[call] = self._define(call)
        function, (_, wanted) = self._functions[call], self._describe(call, inputs)
        tape = ir.tape.Tape()
        inputs = [
            tape.op("Constant", [], {"value": ir.tensor(np.asarray(x))})
            if not (x is None or isinstance(x, ir.Value))
            else x
            for x in wanted.inputs
        ]
        results = tape.op_multi_out(
            function.name,
            inputs,
            wanted.attributes,
            num_outputs=len(function.outputs),
            domain=function.domain,
            name=f"{before.name}/{wanted.name}",
        )
        before.prepend(tape.nodes)
        return results

    def _describe(self, call: Call, inputs: Sequence[Any]) -> tuple[str, Any]:
        """The domain and the `functions.Node` for a call with these inputs."""
        if self._native and (node := functions.node_of(call, inputs)):
            return functions.DOMAIN, node
        return _PASSING, functions.Node(call.function.__name__, list(inputs), {})

    def _define(self, call: Call) -> ir.Function:
        body = ir.from_proto(onnx.load_from_string(_body(call)[0])).graph
        domain, node = self._describe(call, list(body.inputs))
        body.inputs[:] = [
            x if isinstance(x, ir.Value) else ir.Value(name=f"unread_{index}")
            for index, x in enumerate(node.inputs)
        ]
        # A function has no initializers.
        for value in list(body.initializers.values()):
            constant = ir.node("Constant", [], {"value": value.const_value})
            body[0].prepend(constant)
            value.replace_all_uses_with(constant.outputs[0])
        body.initializers.clear()
        number = self._bodies[domain, node.name]
        self._bodies[domain, node.name] += 1
        if domain == functions.DOMAIN and number == functions.MAX_BODIES:
            raise ValueError(
                f"With native=True, a model may have {number} differently configured "
                f"uses of `{node.name}`. This one has more: export it without `native`."
            )
        function = ir.Function(
            domain,
            f"{node.name}_{number}" if number else node.name,
            graph=body,
            attributes=[
                ir.Attr(name, ir.AttributeType.UNDEFINED, None)
                for name in node.attributes
            ],
        )
        self._model.functions[function.identifier()] = function
        self._model.opset_imports[domain] = functions.VERSION
        return function


@functools.lru_cache(maxsize=256)
def _body(call: Call) -> tuple[bytes, Any]:
    """A call's ONNX form as a model of standard operators, and its results' specs."""
    with tracing.exporting(tracing.in_onnx_form):
        form = functools.partial(tracing.in_onnx_form, call.function)
        function = Call(form, call.arguments).trace()
    specs = tf.nest.map_structure(placeholders.spec_of, function.structured_outputs)
    return ir.to_proto(convert(function)).SerializeToString(), specs
