"""Keeps Keras from rounding positions before a layer takes their differences.

Keras casts every float input: to the type of its `keras.Input`, and to that of any
layer of the user's own. The inputs as they were given still exist while those calls
run, so a geometry layer takes them instead.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.graph.precision import are_far
from keras_gdl.internals.layers import enclosing_inputs, outermost_call
from keras_gdl.ops import lineage, lost_digits, placement, tensors
from keras_gdl.ops.lost_digits import CONVERSIONS, ON_PURPOSE, has_few_columns

_EXACT = "_keras_gdl_exact"
# A trace's collection of the names of sources that have their check.
_CHECKED = "keras_gdl_checked_sources"


def exact_positions(name: str, x: Any) -> Any:
    """`unrounded`, with an error where `x` was computed from rounded positions."""
    exact = unrounded(x)
    if exact is not x or not _is_narrow_tensor(x) or x.shape.rank != 2:
        return exact
    if tf.is_symbolic_tensor(x):
        x.graph.add_to_collection(lost_digits.NARROW_POSITIONS, x)
    for source in _narrowed_sources(x):
        if x.dtype.size == 2:
            raise ValueError(
                f"`{name}` was computed from coordinates that mixed precision has "
                f"rounded to {x.dtype.name}. Give the layers on the way "
                '`autocast=False`, or dtype="float32".'
            )
        message = (
            f"`{name}` was computed from float64 values that float32 can't tell apart. "
            "Give their `keras.Input`, and the layers on the way, the dtype float64."
        )
        if not (tf.is_symbolic_tensor(x) and placement.has_gpu()):
            x = tensors.require(~lost_digits.is_distorted(source), x, message, tuple)
        elif source.name not in x.graph.get_collection(_CHECKED):
            # Each check is a wait, and a traced function runs it, used or not.
            x.graph.add_to_collection(_CHECKED, source.name)
            tensors.require(~lost_digits.is_distorted(source), x, message, tuple)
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
    with tf.name_scope(ON_PURPOSE):
        path = tf.cast(tf.clip_by_value(x, x.dtype.min, x.dtype.max), exact.dtype)
        zeros = path - tf.stop_gradient(path)
    return exact + zeros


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
        while x is not given and x.op.type in CONVERSIONS:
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
    if not has_few_columns(x):
        return []
    if not tf.is_symbolic_tensor(x):
        # What follows is a guess. `lost_digits.watch` can trace a functional model.
        call = outermost_call()
        if x.dtype == tf.float32 and call and isinstance(call[0], keras.Function):
            return []
        alike = [given for given in _wider_inputs(x) if has_few_columns(given)]
        alike = [given for given in alike if given.shape[0] == x.shape[0]]
        alike = [tf.convert_to_tensor(g) for g in alike if g.shape[1] >= x.shape[1]]
        return [g for g in alike if x.dtype.size > 2 or _follows_by_column(x, g)]

    def is_narrow(y: tf.Tensor) -> bool:
        is_alike = y.dtype.is_floating and has_few_columns(y)
        return is_alike and y.dtype.size <= x.dtype.size and "MatMul" not in y.op.type

    found = lineage.ancestors([x], is_narrow)
    sources = [y.op.inputs[0] for y in found if y.op.type == "Cast" and is_narrow(y)]
    wider = [y for y in sources if y.dtype.is_floating and y.dtype.size > x.dtype.size]
    return [y for y in wider if not _is_accurate_sum(y)]


def _is_accurate_sum(x: tf.Tensor) -> bool:
    """Whether it is wide only because `segments` adds up float32 in float64."""
    if x.op.type != "UnsortedSegmentSum":
        return False
    terms = x.op.inputs[0].op
    return terms.type == "Cast" and terms.inputs[0].dtype == tf.float32


def _follows_by_column(x: tf.Tensor, given: tf.Tensor) -> bool:
    """Whether each column of `x` is one of `given`, rounded, scaled and shifted.

    An eager tensor doesn't tell where it comes from, but a matrix product mixes the
    columns. Each graph may have a shift of its own, so the steps between rows count.
    """
    values, sources = (np.asarray(tf.cast(y, x.dtype), float) for y in (x, given))
    if len(values) < 3:
        return False
    ours, theirs = np.diff(values, axis=0)[..., None], np.diff(sources, axis=0)[:, None]
    with np.errstate(all="ignore"):
        scales = np.ma.median(np.ma.masked_invalid(ours / theirs), axis=0)
        gaps = np.quantile(
            np.abs(ours - np.ma.filled(scales, 0) * theirs), 0.75, axis=0
        )
    rounding = 4 * (2.0**-10 if x.dtype == tf.float16 else 2.0**-7)
    return not (gaps.min(axis=1) > rounding * np.abs(values).max(axis=0)).any()
