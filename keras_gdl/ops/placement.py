"""Keeps a traced step from waiting for its GPU.

TensorFlow puts each op on the GPU if it can, even one on sizes, whose result the host
then waits for. Without a GPU, and in an exported graph, nothing here changes a trace.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from keras_gdl.ops import tracing
from keras_gdl.runtime import paths

_ALIASES = ("EnsureShape", "Identity", "IdentityN")


def has_gpu() -> bool:
    """Whether TensorFlow's placer will choose between a GPU and the host."""
    return bool(paths.gpus()) and not (tracing.for_xla() or tracing.for_export())


def on_host() -> contextlib.AbstractContextManager[Any]:
    """For arithmetic on sizes, which kernels read from the host's memory."""
    return tf.device("/CPU:0") if has_gpu() else contextlib.nullcontext()


def is_on_host(x: Any) -> bool:
    return tf.is_symbolic_tensor(x) and "CPU" in x.device


def origin(x: Any) -> Any:
    """Integers as they were made. Each alias of them would lie on the GPU."""
    is_integer = tf.is_symbolic_tensor(x) and x.dtype.is_integer
    return _without_aliases(x) if is_integer and has_gpu() else x


@contextlib.contextmanager
def beside(indices: tf.Tensor) -> Iterator[tf.Tensor]:
    """Gives `indices`, in a scope that runs on the host if that has them already."""
    source = origin(indices)
    is_traced = tf.is_symbolic_tensor(source) and has_gpu()
    if is_traced and (is_on_host(source) or source.op.type == "Const"):
        # An alias may stand for a check.
        with on_host(), tf.control_dependencies([indices]):
            yield source if is_on_host(source) else tf.constant(_value_of(source))
    else:
        yield indices


def columns(indices: tf.Tensor) -> list[tf.Tensor]:
    """`tf.unstack` would take integers to the host."""
    if has_gpu():
        return [indices[:, n] for n in range(indices.shape[1])]
    return tf.unstack(indices, axis=1)


def reshape(x: tf.Tensor, sizes: Callable[[], list[Any]]) -> tf.Tensor:
    """The host works out the `sizes`. A `size_of` among them would copy its array."""
    with on_host():
        shape = tf.stack(sizes()) if has_gpu() else sizes()
    return tf.reshape(x, shape)


def computed_once(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `function`. Of a trace's constants, it makes constants.

    Only of those can a GPU keep the plan. TensorFlow itself folds no large result.
    """
    if tf.executing_eagerly() or not has_gpu():
        return function(*args, **kwargs)
    flat = tf.nest.flatten((args, kwargs))
    given = {n: x for n, x in enumerate(flat) if tf.is_tensor(x)}
    if not given or any(_value_of(x) is None for x in given.values()):
        return function(*args, **kwargs)

    def call(changed: dict[int, tf.Tensor]) -> Any:
        values = [changed.get(n, x) for n, x in enumerate(flat)]
        positional, named = tf.nest.pack_sequence_as((args, kwargs), values)
        return function(*positional, **named)

    known = {n: _value_of(x) for n, x in given.items()}
    with tf.init_scope(), on_host():
        results = tf.function(call, autograph=False)(
            {n: tf.constant(value) for n, value in known.items()}
        )
    floats = {n: x for n, x in given.items() if x.dtype.is_floating}

    def as_constant(place: int, result: tf.Tensor | None) -> tf.Tensor | None:
        # A tape may watch even a constant.
        @tf.custom_gradient
        def with_gradient(*inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
                copies = dict(zip(floats, map(tf.identity, inputs), strict=True))
                with tf.GradientTape() as tape:
                    tape.watch(copies)
                    again = tf.nest.flatten(call(copies))[place]
                return tape.gradient(again, list(copies.values()), upstream)

            return constant, gradient

        if result is None:
            return None
        constant = tf.constant(result.numpy())
        is_plain = not (floats and result.dtype.is_floating)
        return constant if is_plain else with_gradient(*floats.values())

    constants = [as_constant(*x) for x in enumerate(tf.nest.flatten(results))]
    return tf.nest.pack_sequence_as(results, constants)


def _without_aliases(x: tf.Tensor) -> tf.Tensor:
    while x.op.type in _ALIASES:
        x = x.op.inputs[x.value_index]
    return x


def _value_of(x: Any) -> Any:
    is_traced = tf.is_symbolic_tensor(x)
    return tf.get_static_value(_without_aliases(x)) if is_traced else None
