"""Gives the operations around the convolution their CPU kernels, where they run."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType

import tensorflow as tf

from keras_gdl.native import library
from keras_gdl.ops import tracing
from keras_gdl.ops.spline import dispatch, gpu


def graph_ops() -> ModuleType | None:
    """The ops, or None where the caller must use stock ones.

    Only `SplineConv` warns of that, as it alone loses much.
    """
    # Stock ops keep the data on the GPU.
    return search_ops() if _may_be_native() and not gpu.devices() else None


def search_ops() -> ModuleType | None:
    """The same ops, even beside a GPU: in stock ops a search takes quadratic time."""
    if not _may_be_native():
        return None
    cause = dispatch.obstacle()
    if cause and dispatch.mode() == "native":
        raise RuntimeError(f"KERAS_GDL_KERNELS=native, but the op can't run. {cause}")
    return None if cause else library.load()


def on_cpu() -> AbstractContextManager[None]:
    """The scope for one of `search_ops`, whatever device the model is on."""
    return tf.device("/CPU:0")


def optional(tensor: tf.Tensor | None) -> list[tf.Tensor]:
    """An op takes an optional input as a list."""
    return [] if tensor is None else [tensor]


def unwatched(op: tf.Operation) -> set[int]:
    """The inputs of an op whose gradients no tape asks for."""
    return set(getattr(op, "skip_input_indices", None) or ())


def wanted(
    op: tf.Operation, gradients: dict[int, Callable[[], tf.Tensor]]
) -> list[tf.Tensor | None]:
    """Of an op's gradients, by input, computes those that a tape asks for."""
    asked = gradients.keys() - unwatched(op)
    return [gradients[n]() if n in asked else None for n in range(len(op.inputs))]


def pull_back(
    portable: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, upstream: tf.Tensor
) -> tf.Tensor:
    """An op's gradient for `x`, from the same function in stock ops."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        result = portable(x)
    return tape.gradient(result, x, upstream)


def _may_be_native() -> bool:
    is_portable = dispatch.mode() == "portable"
    return not (is_portable or tracing.for_xla() or tracing.for_export())
