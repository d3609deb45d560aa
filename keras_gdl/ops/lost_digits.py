"""Refuses results that come from coordinates which float32 can't hold.

The geometry layers recover such positions, as `precision` describes. Any other use of
the rounded ones shows in a trace, as a cast whose values reach a result.
"""

import contextlib
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.graph.precision import are_distorted
from keras_gdl.internals import layers
from keras_gdl.ops import lineage, tensors, tracing

MOST_AXES = 4
CONVERSIONS = ("Cast", "EnsureShape", "Identity")
# The name scope of ops that take rounded values on purpose.
ON_PURPOSE = "rounded_on_purpose"
# A trace's collection of the float32 tensors that geometry layers take as positions.
NARROW_POSITIONS = "keras_gdl_narrow_positions"
_CHECKED_CASTS = "keras_gdl_checked_casts"

_CURE = (
    "Subtract a common origin from them first, or give their `keras.Input`, and the "
    "layers on the way, the dtype float64."
)
# The layers that have had far coordinates eagerly, and don't round them.
_SOUND: weakref.WeakSet[keras.Layer] = weakref.WeakSet()


@tf.autograph.experimental.do_not_convert
def checked(outputs: Any) -> Any:
    """A model's `outputs`, which fail if it has rounded away their inputs' digits."""
    for cast, holds in _conditions(outputs):
        outputs = _required(holds, outputs, _message(cast))
    return outputs


@tf.autograph.experimental.do_not_convert
def checked_for_serving(outputs: Any, inputs: Sequence[tf.Tensor]) -> Any:
    """Likewise, if the caller has rounded away those of positions among `inputs`."""
    graph = tf.compat.v1.get_default_graph()
    used = lineage.ancestors(graph.get_collection(NARROW_POSITIONS), has_few_columns)
    for x in inputs:
        if x.dtype == tf.float32 and has_few_columns(x) and any(x is y for y in used):
            message = (
                "Positions this far from the origin need float64. Subtract a common "
                "origin before you round them, or export with a `sample` of such ones."
            )
            outputs = _required(~_is_coarse(x), outputs, message)
    return outputs


@tf.autograph.experimental.do_not_convert
def watch(outputs: Any) -> None:
    """Called with each layer's outputs, for a model that runs without a dataset."""
    if (call := layers.outermost_call()) is None or tracing.for_export():
        return
    layer, args, kwargs = call
    wide = [x for x in keras.tree.flatten([args, kwargs]) if _is_wide(x)]
    if wide and not tf.executing_eagerly():
        # A traced function runs its checks, used or not, so each cast needs only one.
        done = tf.compat.v1.get_default_graph().get_collection_ref(_CHECKED_CASTS)
        for cast, holds in _conditions(outputs, done):
            done.append(cast.name)
            tensors.require(holds, cast, _message(cast), lambda: ())
    elif wide and layer not in _SOUND and all(x.built for x in layers.layers_of(layer)):
        matrices = (np.asarray(x).reshape(len(x), -1) for x in wide if len(x))
        if any(are_distorted(x)[0] for x in matrices):
            # In another thread, the call that is under way doesn't see this one.
            with ThreadPoolExecutor(1) as outside:
                outside.submit(_try_traced, layer, args, kwargs).result()
            _SOUND.add(layer)


@tf.autograph.experimental.do_not_convert
def is_distorted(exact: tf.Tensor) -> tf.Tensor:
    """Whether rounding takes a thousandth of the distance between neighbours."""
    with tf.name_scope(ON_PURPOSE):
        rows = _as_rows(exact)
        errors = tf.abs(rows - tf.cast(tf.cast(rows, tf.float32), tf.float64))
        return _exceed(errors, rows, 1e-3)


def has_few_columns(x: Any) -> bool:
    """As coordinates have, unlike features."""
    shape = tf.TensorShape(x.shape)
    return shape.rank == 2 and (shape[1] or 0) <= MOST_AXES


def _try_traced(layer: keras.Layer, args: Any, kwargs: Any) -> None:
    """An eager tensor doesn't tell where it comes from, so the layer is traced."""
    given, messages = keras.tree.flatten([args, kwargs]), list[str]()

    def conditions(*wide: tf.Tensor) -> list[tf.Tensor]:
        traced = iter(wide)
        flat = [next(traced) if _is_wide(x) else x for x in given]
        flat = [tf.constant(x) if isinstance(x, np.ndarray) else x for x in flat]
        positional, named = keras.tree.pack_sequence_as([args, kwargs], flat)
        with keras.StatelessScope(collect_losses=True):
            found = _conditions(layer(*positional, **named))
        messages[:] = [_message(cast) for cast, _ in found]
        return [holds for _, holds in found]

    wide, results = [tf.convert_to_tensor(x) for x in given if _is_wide(x)], []
    with contextlib.suppress(Exception):  # An eager model fails in any number of ways.
        specs = map(tf.TensorSpec.from_tensor, wide)
        # Unlike a `tf.function`, it runs only what the results need.
        results = tf.compat.v1.wrap_function(conditions, list(specs))(*wide)
    for holds, message in zip(results, messages, strict=False):
        tensors.require(holds, holds, message, lambda: ())


def _conditions(
    outputs: Any, done: Sequence[str] = ()
) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """Each cast of float64 inputs that reaches `outputs`, and if it is harmless."""

    def is_used(x: tf.Tensor) -> bool:
        return ON_PURPOSE not in x.op.name

    # A result may be rounded on its way out.
    traced = filter(tf.is_symbolic_tensor, keras.tree.flatten(outputs))
    last = lineage.ancestors(traced, lambda x: x.op.type in CONVERSIONS)
    computed = [x for x in last if x.op.type not in CONVERSIONS]
    found = []
    for x in filter(is_used, lineage.ancestors(computed, is_used)):
        if x.op.type == "Cast" and x.dtype.is_floating and x.dtype != tf.float64:
            source = x.op.inputs[0]
            if (
                source.shape.rank
                and x.name not in done
                and (inputs := _inputs_of(source))
            ):
                were_far = tf.reduce_any([is_distorted(given) for given in inputs])
                found.append((x, ~(were_far & is_distorted(source))))
    return found


def _inputs_of(source: tf.Tensor) -> list[tf.Tensor]:
    """The float64 inputs whose origin `source` may still have."""

    def keeps_origin(x: tf.Tensor) -> bool:
        if x.dtype != tf.float64:
            return False
        # The difference of two positions has none.
        return x.op.type != "Sub" or not all(map(has_inputs, x.op.inputs))

    def has_inputs(x: tf.Tensor) -> bool:
        return any(map(is_input, lineage.ancestors([x], lambda y: y.dtype == x.dtype)))

    def is_input(x: tf.Tensor) -> bool:
        return x.op.type == "Placeholder" and _is_wide(x)

    return [x for x in lineage.ancestors([source], keeps_origin) if is_input(x)]


def _is_wide(x: Any) -> bool:
    if not isinstance(x, np.ndarray | tf.Tensor) or x.dtype != "float64":
        return False
    return has_few_columns(x)


def _message(cast: tf.Tensor) -> str:
    reader = next((x for x in cast.consumers() if ON_PURPOSE not in x.name), cast.op)
    return (
        "The model computes with float64 values that float32 can't tell apart. It "
        f"rounds them for `{reader.name}`. {_CURE}"
    )


def _required(holds: tf.Tensor, outputs: Any, message: str) -> Any:
    def require(x: Any) -> Any:
        if not tf.is_symbolic_tensor(x) or x.dtype in (tf.bool, tf.string):
            return x
        return layers.with_mask_of(x, tensors.require(holds, x, message, lambda: ()))

    return keras.tree.map_structure(require, outputs)


def _is_coarse(rows: tf.Tensor) -> tf.Tensor:
    """Whether float32's steps at `rows` are a hundredth of the neighbours' distance."""
    sizes = tf.abs(rows)
    # Whole numbers have not been rounded, up to where there are no others.
    is_rounded = _total(tf.abs(rows - tf.floor(rows))) + _total(sizes > 2.0**23) > 0
    return is_rounded & _exceed(sizes * 2.0**-24, rows, 1e-2)


def _exceed(errors: tf.Tensor, rows: tf.Tensor, share: float) -> tf.Tensor:
    count = tf.cast(tensors.size_of(rows), rows.dtype)
    # As on a surface, all points lie closer together than a few by the root.
    spread = tf.reduce_sum(tf.abs(rows - rows[:1]))
    in_one = (spread > 0) & (tf.reduce_sum(errors) * tf.sqrt(count) > share * spread)
    # A batch of scans from many places is wide, but most rows follow one of their own.
    ones = tf.ones([tf.shape(rows)[1], 1], rows.dtype)
    steps = tf.matmul(tf.abs(rows[1:] - rows[:-1]), ones)
    are_lost = (steps > 0) & (tf.matmul(errors[1:], ones) > share / 4 * steps)
    return in_one | (2 * _total(are_lost) > tf.cast(count, tf.float32))


def _total(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(x, tf.float32))


def _as_rows(x: tf.Tensor) -> tf.Tensor:
    if x.shape.rank == 2:
        return x
    return tf.reshape(x, [-1, 1 if x.shape.rank == 1 else tf.shape(x)[-1]])
