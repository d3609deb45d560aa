"""Keeps some of a model's rows out of its losses, metrics and predictions.

A weight of 0 isn't enough: Keras's `metrics` ignore weights, and its mean loss divides
by all rows. So a row that doesn't count has the weight -0.0. That is 0 to any loop of a
user's own, while a prepared model leaves the row out. Any other weight, and so any
other dataset, means to that model what it did before.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from keras_gdl.internals import layers

WEIGHT = -0.0
# An input of the batches for `predict`, which the model itself never sees.
UNWANTED = "keras_gdl/unwanted"


def prepare(model: keras.Model) -> None:
    """The model's saved form stays."""
    changes = [
        layers.wrap_method(model, "compute_loss", _on_counted_rows),
        layers.wrap_method(model, "compute_metrics", _on_counted_rows),
        layers.wrap_method(model, "predict_step", _without_unwanted_rows),
    ]
    for kind in ("train", "test", "predict") if any(changes) else ():
        if getattr(model, f"{kind}_function") is not None:
            getattr(model, f"make_{kind}_function")(force=True)


@tf.autograph.experimental.do_not_convert
def _on_counted_rows(model: keras.Model, method: Any, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(method).bind(*args, **kwargs)
    names = ("y", "y_pred", "sample_weight")
    labels, outputs, weights = map(call.arguments.get, names)
    if _are_row_weights(weights) and len(keras.tree.flatten(outputs)) == 1:
        tensors = keras.tree.map_structure(_cutter(weights), (labels, outputs, weights))
    elif isinstance(weights, Mapping) and isinstance(labels, Mapping):
        cutters = {n: _cutter(x) for n, x in weights.items() if _are_row_weights(x)}

        def cut(name: Any, rows: Any) -> Any:
            return cutters[name](rows) if name in cutters else rows

        def cut_each(values: Any) -> Any:
            if isinstance(values, Mapping):
                return {name: cut(name, rows) for name, rows in values.items()}
            flat = map(cut, model.output_names, keras.tree.flatten(values))
            return keras.tree.pack_sequence_as(values, list(flat))

        tensors = map(cut_each, (labels, outputs, weights))
    else:
        return method(*args, **kwargs)
    call.arguments.update(zip(names, tensors, strict=True))
    return method(*call.args, **call.kwargs)


def _are_row_weights(weights: Any) -> bool:
    is_tensor = isinstance(weights, tf.Tensor)
    return is_tensor and weights.dtype.is_floating and weights.shape.rank == 1


def _cutter(weights: tf.Tensor) -> Any:
    """A function that takes the counted rows of a tensor."""
    rows = tf.where(tf.not_equal(tf.math.reciprocal(weights), float("-inf")))[:, 0]
    return lambda tensor: layers.take_rows(tensor, rows)


@tf.autograph.experimental.do_not_convert
def _without_unwanted_rows(_: keras.Model, step: Any, batch: Any) -> Any:
    """Keras holds all predictions twice, and margins may be most of the rows."""
    inputs = keras.utils.unpack_x_y_sample_weight(batch)[0]
    if not isinstance(inputs, Mapping) or UNWANTED not in inputs:
        return step(batch)
    is_wanted = ~inputs[UNWANTED]

    def cut(output: tf.Tensor) -> tf.Tensor:
        is_per_node = tf.shape(output)[0] == tf.size(is_wanted)
        whole = tf.ones(tf.shape(output)[:1], tf.bool)
        mask = tf.cond(is_per_node, lambda: is_wanted, lambda: whole)
        return tf.boolean_mask(output, mask)

    own = {name: array for name, array in inputs.items() if name != UNWANTED}
    outputs = step(own if batch is inputs else (own, *batch[1:]))
    return keras.tree.map_structure(cut, outputs)
