"""Keeps Keras from rounding positions before a layer takes their differences.

Keras casts every float input: to the type of its `keras.Input`, and to that of any
layer of the user's own. The inputs as they were given still exist while those calls
run, so a geometry layer takes them instead.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_gdl.graph.precision import are_far
from keras_gdl.internals.layers import enclosing_inputs
from keras_gdl.ops import tensors

_EXACT = "_keras_gdl_exact"
_MOST_AXES = 4
_CONVERSIONS = ("Cast", "EnsureShape", "Identity")


def exact_positions(name: str, x: Any) -> Any:
    """`unrounded`, with an error where `x` was computed from rounded positions."""
    exact = unrounded(x)
    if exact is not x or not _is_narrow_tensor(x) or x.shape.rank != 2:
        return exact
    for source in _narrowed_sources(x):
        if x.dtype.size == 2:
            raise ValueError(
                f"`{name}` was computed from coordinates that mixed precision has "
                f"rounded to {x.dtype.name}. Give the layers on the way "
                '`autocast=False`, or dtype="float32".'
            )
        x = tensors.require(
            ~_is_distorted(source),
            x,
            f"`{name}` was computed from float64 values that float32 can't tell apart. "
            "Give their `keras.Input`, and the layers on the way, the dtype float64.",
            lambda: (),
        )
    return x


def unrounded(x: Any) -> Any:
    """`x` as it was before Keras or `rounded` narrowed it, or else `x` itself."""
    if not _is_narrow_tensor(x):
        return x
    exact = getattr(x, _EXACT, None)
    if exact is None:
        exact = next((g for g in _wider_inputs(x) if _is_rounding_of(x, g)), None)
    if exact is None:
        return x
    exact = tf.stop_gradient(tf.convert_to_tensor(exact))
    # A tape may watch `x`, so the gradient goes through it. float16 may have
    # overflowed.
    path = tf.cast(tf.clip_by_value(x, x.dtype.min, x.dtype.max), exact.dtype)
    return exact + (path - tf.stop_gradient(path))


def rounded(exact: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`exact` in `dtype`, in a way that `unrounded` can undo."""
    if exact.dtype == dtype:
        return exact
    result = tf.cast(exact, dtype)
    setattr(result, _EXACT, exact)
    return result


def _is_narrow_tensor(x: Any) -> bool:
    return isinstance(x, tf.Tensor) and x.dtype.is_floating and x.dtype != tf.float64


def _wider_inputs(x: tf.Tensor) -> list[Any]:
    """The enclosing layers' floats that are wider than `x`, outermost first."""
    return [
        given
        for given in enclosing_inputs()
        if isinstance(given, np.ndarray | tf.Tensor)
        and given.dtype in ("float32", "float64")
        and tf.as_dtype(given.dtype).size > x.dtype.size
    ]


def _is_rounding_of(x: tf.Tensor, given: Any) -> bool:
    if tf.is_symbolic_tensor(x):
        while x is not given and x.op.type in _CONVERSIONS:
            x = x.op.inputs[0]
        return x is given
    if tf.is_symbolic_tensor(given) or x.shape != given.shape or x.shape.rank != 2:
        return False
    given = np.asarray(given)
    # Near the origin a float32 model gives the bits that its exported file gives.
    if x.dtype == tf.float32 and not are_far(given)[0]:
        return False
    return bool(tf.reduce_all(tf.cast(given, x.dtype) == x))


def _narrowed_sources(x: tf.Tensor) -> list[tf.Tensor]:
    """The wider coordinates from whose narrowed copies `x` was computed.

    What has many columns, or comes out of a matrix product, is features.
    """

    def is_alike(other: Any) -> bool:
        shape = tf.TensorShape(other.shape)
        return shape.rank == 2 and (shape[1] or 0) <= _MOST_AXES

    if not is_alike(x):
        return []
    if not tf.is_symbolic_tensor(x):
        alike = [given for given in _wider_inputs(x) if is_alike(given)]
        alike = [given for given in alike if given.shape[0] == x.shape[0]]
        return [tf.convert_to_tensor(g) for g in alike if g.shape[1] >= x.shape[1]]
    sources, pending, seen = [], [x.op], {x.op}
    while pending:
        op = pending.pop()
        for tensor in op.inputs:
            if not (tensor.dtype.is_floating and is_alike(tensor)):
                continue
            if tensor.dtype.size > x.dtype.size:
                sources += [tensor] * (op.type == "Cast")
            elif tensor.op not in seen and "MatMul" not in op.type:
                seen.add(tensor.op)
                pending.append(tensor.op)
    return sources


def _is_distorted(exact: tf.Tensor) -> tf.Tensor:
    """Whether rounding takes a thousandth of the distance between neighbours."""
    count = tf.cast(tensors.size_of(exact), tf.float64)
    errors = tf.abs(exact - tf.cast(tf.cast(exact, tf.float32), tf.float64))
    spread = tf.reduce_sum(tf.abs(exact - exact[:1]))
    return (spread > 0) & (tf.reduce_sum(errors) * tf.sqrt(count) > 1e-3 * spread)
