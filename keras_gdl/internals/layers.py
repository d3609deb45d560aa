"""What Keras hides about layers and their calls."""

import functools
from collections.abc import Callable
from types import FrameType
from typing import Any

import keras
import tensorflow as tf

from keras_gdl.internals.frames import frames_in

_STEPS = ("train_step", "test_step", "predict_step")


def layers_of(layer: keras.Layer) -> list[keras.Layer]:
    """`layer`, and then all the layers inside it.

    `model.layers` stops at the first level, and plain layers have nothing like it.
    """
    return list(layer._flatten_layers())


def mask_of(tensor: Any) -> tf.Tensor | None:
    """The mask that a layer, or a loss with `ignore_class`, has hung on its result.

    Keras hands masks to layers, but has no public way to read one.
    """
    return getattr(tensor, "_keras_mask", None)


def with_mask_of(tensor: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    if (mask := mask_of(tensor)) is not None:
        result._keras_mask = mask
    return result


def take_rows(tensor: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """With those rows of its mask, which Keras has no public way to set."""
    result = tf.gather(tensor, rows)
    if (mask := mask_of(tensor)) is not None:
        result._keras_mask = tf.gather(mask, rows)
    return result


def added_losses(layer: keras.Layer) -> list[Any]:
    """Those of `add_loss` and of the activity regularizer, in the last call.

    `layer.losses` mixes them with those of the weights and of the inner layers.
    """
    return layer._get_own_losses()


def enclosing_inputs() -> list[Any]:
    """What the layers that are being called were given, outermost first.

    Keras rounds that to a layer's or a `keras.Input`'s type, and tells nobody.
    """
    return keras.tree.flatten([_call_of(frame)[1:] for frame in _layer_calls()])


def outermost_call() -> tuple[keras.Layer, Any, Any] | None:
    """That layer or model, and its `args` and `kwargs` as they were given."""
    return next(map(_call_of, _layer_calls()), None)


def _layer_calls() -> list[FrameType]:
    frames = frames_in("keras.src.layers.layer")
    return [frame for frame in frames if frame.f_code.co_name == "__call__"][::-1]


def _call_of(frame: FrameType) -> tuple[keras.Layer, Any, Any]:
    own = frame.f_locals
    return own["self"], own["original_args"], own["original_kwargs"]


def enclosing_step() -> tuple[keras.Model, Any] | None:
    """The model whose `train_step`, `test_step` or `predict_step` runs, and its batch.

    A layer doesn't know its model.
    """
    for frame in frames_in(""):
        if frame.f_code.co_name in _STEPS and frame.f_code.co_argcount == 2:
            model, batch = map(frame.f_locals.get, frame.f_code.co_varnames[:2])
            if isinstance(model, keras.Model):
                return model, batch
    return None


def wrap_method(owner: Any, name: str, wrapper: Callable[..., Any]) -> bool:
    """From now on this one object runs `wrapper(owner, the old method, ...)` instead.

    Returns whether that is new. The object's config and saved form don't change.
    """
    method = getattr(owner, name)
    codes = getattr(method, "codes", ())
    if wrapper.__code__ in codes:
        return False
    wrapped = functools.partial(wrapper, owner, method)
    vars(wrapped)["codes"] = *codes, wrapper.__code__
    vars(owner)[name] = wrapped
    return True


def wrap_moments(layer: keras.layers.BatchNormalization, wrapper: Any) -> bool:
    """Has `wrapper(layer, the old method, inputs, mask)` give a batch's statistics."""
    return wrap_method(layer, "_moments", wrapper)
