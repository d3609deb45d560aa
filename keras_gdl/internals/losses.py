"""The way into a compiled model's losses and their logs. Keras has no hook for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras

from keras_gdl.internals.layers import wrap_method


class OutputLoss(NamedTuple):
    number: int
    loss: keras.losses.Loss
    weight: float
    tracker: keras.metrics.Metric | None  # Logs it, if there are several.


def loss_tracker(model: keras.Model) -> keras.metrics.Metric | None:
    """The metric that logs `loss`, or None if the model has no compiled loss."""
    return None if model._compile_loss is None else model._loss_tracker


def loss_weights(model: keras.Model) -> Any:
    """As `compile` got them."""
    return getattr(model._compile_loss, "_user_loss_weights", None)


def take_over_losses(
    model: keras.Model, tracker: keras.metrics.Metric, compute: Callable[..., Any]
) -> None:
    """Until the next `compile`, `tracker` logs `loss`, and each output's loss is
    `compute(OutputLoss, y_true, y_pred, sample_weight)`."""

    def call_loss(compiled: Any, method: Any, loss: Any, *arguments: Any) -> Any:
        # Outputs may share one loss, and come in the same order on every call.
        entries, name = compiled._flat_losses, arguments[-1]
        number = next(
            n for n, e in enumerate(entries) if e.loss is loss and e.name == name
        )
        weight = entries[number].loss_weights
        output = OutputLoss(
            number,
            loss,
            1.0 if weight is None else weight,
            compiled.metrics[number] if compiled.metrics else None,
        )
        return method(lambda *tensors: compute(output, *tensors), *arguments)

    wrap_method(model._compile_loss, "_call_loss", call_loss)
    # A plain assignment would list it among the model's own metrics too.
    vars(model)["_loss_tracker"] = tracker
