"""Makes Keras's steps right for batches of graphs, whose sizes vary and may be 0."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.data.logged_loss import LoggedLoss
from keras_gdl.graph.precision import is_flattened
from keras_gdl.internals import layers, losses
from keras_gdl.ops import lost_digits, tracing


def prepare(model: keras.Model) -> None:
    """Before a model trains or is scored on a dataset. Its saved form stays."""
    changes = [
        layers.wrap_moments(layer, _moments_of_all_rows)
        for layer in layers.layers_of(model)
        if isinstance(layer, keras.layers.BatchNormalization)
    ]
    tracker = losses.loss_tracker(model)
    if tracker is not None and not isinstance(tracker, LoggedLoss):
        with model.distribute_strategy.scope():
            tracker = LoggedLoss(lambda: model.losses)
        losses.take_over_losses(model, tracker, tracker.compute)
        changes.append(True)
    if model.distribute_strategy.num_replicas_in_sync > 1:
        changes.append(layers.wrap_method(model, "train_step", _refusing_added_losses))
    if any(changes):
        _trace_anew(model, "train", "test")


def has_rows(*batch: Any) -> Any:
    """Whether a batch has both nodes and labels. One without is no step of training."""
    named = keras.tree.flatten_with_path(batch[0])
    nodes = [x for path, x in named if path[-1:] == ("graph_ids",)]
    result = tf.constant(True)
    for arrays in filter(None, [nodes, keras.tree.flatten(batch[1:2])]):
        sizes = [tf.size(x) for x in arrays if isinstance(x, tf.Tensor | np.ndarray)]
        result &= sum(sizes) > 0 if sizes else True
    return result


def refuse_cutting(model: keras.Model) -> None:
    """Raises if the model, which reads an ordinary dataset, has several replicas."""
    replicas = model.distribute_strategy.num_replicas_in_sync
    if replicas > 1:
        raise ValueError(
            f"Keras would cut the graphs apart to feed its {replicas} replicas. Pass "
            "`dataset.distribute(strategy)` in place of the dataset, as "
            "`validation_data` too."
        )


def refuse_rounding(model: keras.Model, inputs: Mapping[str, Any]) -> None:
    """Raises if an array that needs float64 goes straight into a layer of Keras's.

    Positions may, on their way to a geometry layer. So each step checks those.
    """
    if layers.wrap_method(model, "call", _keeping_digits):
        _trace_anew(model, "train", "test", "predict")
    named = {"_".join(path): x for path, x in keras.tree.flatten_with_path(inputs)}
    wide = {n for n, x in named.items() if "positions" not in n and is_flattened(x)}
    for layer in model.layers if wide and isinstance(model, keras.Function) else ():
        is_stock = type(layer).__module__.startswith("keras.")
        if not (is_stock and layer.autocast) or layer.compute_dtype == "float64":
            continue
        if isinstance(layer, keras.Model | keras.layers.InputLayer):
            continue
        for name in wide & {x.name for x in keras.tree.flatten(layer.input)}:
            raise ValueError(
                f"`{layer.name}` would round `{name}` to {layer.compute_dtype}, which "
                "can't hold its differences. Subtract a common origin from it first, "
                'or give the layer dtype="float64".'
            )


def _trace_anew(model: keras.Model, *kinds: str) -> None:
    for kind in kinds:
        if getattr(model, f"{kind}_function") is not None:
            getattr(model, f"make_{kind}_function")(force=True)


def _keeping_digits(model: keras.Model, call: Any, *args: Any, **kwargs: Any) -> Any:
    outputs = call(*args, **kwargs)
    if tf.executing_eagerly():
        lost_digits.watch(outputs)
    return outputs if tracing.for_export() else lost_digits.checked(outputs)


def _moments_of_all_rows(layer: Any, moments: Any, x: tf.Tensor, mask: Any) -> Any:
    """Those of all replicas. Of no rows they are NaN, and the moving ones stand in."""
    was_synchronized = layer.synchronized
    if tf.distribute.get_strategy().num_replicas_in_sync > 1 and not was_synchronized:
        axes = [
            axis for axis in range(x.shape.rank) if axis != layer.axis % x.shape.rank
        ]
        found = keras.ops.moments(x, axes, synchronized=True)
    else:
        found = moments(x, mask)
    is_empty = tf.size(x) == 0
    return [
        tf.where(is_empty & tf.math.is_nan(new), tf.cast(moving, new.dtype), new)
        for new, moving in zip(
            found, (layer.moving_mean, layer.moving_variance), strict=True
        )
    ]


def _refusing_added_losses(model: keras.Model, step: Any, batch: Any) -> Any:
    logs = step(batch)
    for layer in layers.layers_of(model):
        if layers.added_losses(layer):
            raise ValueError(
                f"`{layer.name}` has an activity regularizer or calls `add_loss`. "
                "Keras would average that over the replicas, whatever their numbers of "
                "nodes. Make the term an output with a loss of its own, or use one "
                "device."
            )
    return logs
