"""Gives all convolutions on one geometry the same plan, within a trace.

A plan is only ever a saving. A convolution that gets none, or one for other numbers
of nodes, plans for itself.
"""

from collections.abc import Hashable

import tensorflow as tf

from keras_gdl.native import library
from keras_gdl.ops.spline.problem import Problem
from keras_gdl.ops.tensors import size_of

# A graph holds its plans in this collection, so they go when it goes.
_PLANS = object()
# Each layer puts its own copy of these between the user's tensor and the op.
_CONVERSIONS = {"Cast", "EnsureShape", "ExpandDims", "Identity", "StopGradient"}

tf.no_gradient("KerasGdlSplinePlan")


def no_plan() -> tf.Tensor:
    return tf.zeros([0], tf.uint8)


def shared_plan(problem: Problem, backward: bool) -> tf.Tensor:
    geometry = (problem.edges, problem.pseudo)
    if tf.executing_eagerly() or not all(map(tf.is_symbolic_tensor, geometry)):
        return no_plan()
    collection = tf.compat.v1.get_default_graph().get_collection_ref(_PLANS)
    if not collection:
        collection.append({})
    plans = collection[0]

    edges, pseudo = map(_origin, geometry)
    # Under max aggregation, both passes work from the sources.
    backward = backward and problem.aggregation != "max"
    key = (edges, pseudo, problem.spline, problem.aggregation, backward)
    if key not in plans:
        plans[key] = library.load().keras_gdl_spline_plan(
            *geometry,
            size_of(problem.nodes, 1),
            problem.num_targets,
            **problem.attributes(),
            backward=backward,
            remember=edges[0].type == "Const",
        )
    return plans[key]


def _origin(tensor: tf.Tensor) -> tuple[tf.Operation, int, Hashable]:
    """The op and output that a tensor was converted from, and the types on the way."""
    types = []
    while tensor.op.type in _CONVERSIONS:
        if tensor.op.type == "Cast":
            types.append(tensor.dtype)
        tensor = tensor.op.inputs[0]
    return tensor.op, tensor.value_index, tuple(types)
