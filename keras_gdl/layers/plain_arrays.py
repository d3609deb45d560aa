"""Refuses a graph that `fit`, `evaluate` or `predict` would take for a list of samples.

Keras cuts and shuffles plain arrays along their first axis, and casts their floats. A
model whose nodes lie along that axis would get pieces of 32 nodes, each as a graph of
its own.
"""

import inspect
import weakref
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.graph.precision import are_distorted
from keras_gdl.internals import layers, reading
from keras_gdl.ops import lineage

# The arguments that refer to nodes by their rows.
_STRUCTURE = ("basis", "clusters", "edges", "faces")
# The models that count on the order of their rows.
_ORDERED: weakref.WeakSet[keras.Model] = weakref.WeakSet()


def watch(layer: keras.Layer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Called with a layer's inputs, of which the first has a row for each node."""
    nodes = next(iter([*args, *kwargs.values()]), None)
    if not isinstance(nodes, tf.Tensor) or nodes.shape.rank not in (1, 2):
        return
    if (step := layers.enclosing_step()) and _lie_along_the_batch(nodes, step[1]):
        names = inspect.signature(layer.call).parameters
        given = dict(zip(names, args, strict=False)) | kwargs
        structure = keras.tree.flatten([given.get(name) for name in _STRUCTURE])
        is_fixed = (
            x is not None and not _moves_with_nodes(x, step[0]) for x in structure
        )
        if layer._has_fixed_graph or any(is_fixed):
            _ORDERED.add(step[0])
        # A traced step won't call the layer again, but each call of Keras asks for it.
        for kind in ("train", "test", "predict"):
            layers.wrap_method(step[0], f"make_{kind}_function", _checked)
        _check(step[0])


def _checked(model: keras.Model, make: Any, *args: Any, **kwargs: Any) -> Any:
    _check(model)
    return make(*args, **kwargs)


def _check(model: keras.Model) -> None:
    call = reading.running_call()
    if call is None or call.model is not model or not call.arrays:
        return
    cure = "Pass a `GraphDataset`, or give the whole graph to `{}_on_batch`."
    cure = cure.format({"fit": "train", "evaluate": "test"}.get(call.method, "predict"))
    if (call.batches or 0) > 1:
        raise ValueError(
            f"`{call.method}` would cut these arrays into {call.batches} pieces, and "
            f"take each for a graph of its own. {cure}"
        )
    if call.method == "fit" and call.arguments["shuffle"] and model in _ORDERED:
        raise ValueError(
            "`fit` would shuffle the rows of these arrays, but not the graph that "
            "links them. Pass shuffle=False, or a `GraphDataset`."
        )
    matrices = [x for x in call.arrays if isinstance(x, np.ndarray) and x.ndim == 2]
    matrices = [x for x in matrices if x.dtype == "float64"]
    is_narrowed = keras.config.floatx() != "float64"
    if is_narrowed and any(are_distorted(x)[0] for x in matrices):
        raise ValueError(
            f"`{call.method}` would round these arrays to float32, which can't hold "
            f"their differences. {cure}"
        )


def _moves_with_nodes(structure: Any, model: keras.Model) -> bool:
    """Whether it is computed from the batch's floats, as the result of a search is."""
    if tf.executing_eagerly():
        # An eager tensor doesn't tell where it comes from.
        kinds = {type(layer).__name__ for layer in layers.layers_of(model)}
        searches = kinds & {"NearestEdges", "FarthestPointClusters", "VoxelClusters"}
        return bool(searches) and "FixedGraph" not in kinds
    if not tf.is_symbolic_tensor(structure):
        return False
    captured = {x.ref() for x in getattr(structure.graph, "internal_captures", ())}
    return any(
        x.op.type == "Placeholder" and x.dtype.is_floating and x.ref() not in captured
        for x in lineage.ancestors([structure])
    )


def _lie_along_the_batch(nodes: tf.Tensor, batch: Any) -> bool:
    """Unlike the nodes of a `FixedGraph`, or of `[B, N, 3]` clouds laid end to end."""
    rows = nodes.shape[0]

    def is_alike(x: Any) -> bool:
        return tf.is_tensor(x) and x.shape.rank in (1, 2) and x.shape[0] == rows

    if not tf.is_symbolic_tensor(nodes):
        inputs = keras.utils.unpack_x_y_sample_weight(batch)[0]
        return any(map(is_alike, keras.tree.flatten(inputs)))
    pending, seen = [nodes.op], {nodes.op}
    while pending:
        op = pending.pop()
        if op.type == "Placeholder":
            return True
        if rows is None and op.type in ("Reshape", "GatherV2"):
            continue
        earlier = {x.op for x in op.inputs if is_alike(x)} - seen
        seen |= earlier
        pending += earlier
    return False
