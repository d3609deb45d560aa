"""What tells one training run from another, and stays the same when it is started
again.

So the first weights don't count, nor the numbers in Keras's automatic names, nor the
last digits of data that another machine has computed.
"""

import contextlib
import dis
import functools
import hashlib
import json
import re
import types
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.data.batches import Batches
from keras_gdl.data.examples import spread
from keras_gdl.internals.layers import layers_of
from keras_gdl.internals.losses import loss_weights

_NAMES = ("name", "keras_history", "input_layers", "output_layers")
_IGNORED = (
    *("build_config", "code", "compile_config", "digest", "module", "shared_object_id"),
)
_SETTINGS = ("batch_size", "class_weight", "initial_epoch", "steps_per_epoch")
# Their code may change with a release, and their objects have a name or a config.
_LIBRARIES = ("builtins", "keras", "numpy", "scipy", "tensorflow")
_MOST_ROWS, _MOST_DEPTH = 1000, 8


def identity_of(
    model: keras.Model,
    data: Any,
    settings: Mapping[str, Any],
    callbacks: Sequence[keras.callbacks.Callback],
) -> Any:
    """`settings` are the arguments of `fit`."""
    chosen, drawn = {name: settings.get(name) for name in _SETTINGS}, None
    if isinstance(data, Batches):
        seed = data._seed if data._has_own_seed else None
        chosen["dataset"] = data._batch_size, data._shuffle, seed
        drawn = data._some_draws()
        data = data._count, data._some_arrays()
    else:
        data = data, settings.get("y"), settings.get("sample_weight")
    weights = [(v.shape, v.dtype, v.trainable) for v in model.weights]
    losses = [_by_output(model, x) for x in (model.loss, loss_weights(model))]
    kind = keras.callbacks.LearningRateScheduler
    schedules = [x.schedule for x in callbacks if isinstance(x, kind)]
    return {
        "model": _digest([*layers_of(model), weights]),
        "optimizer or learning rate": _digest(model.optimizer),
        "learning rate schedule": _digest(_constants(schedules)),
        "loss": _digest([losses, _constants(losses)]),
        "batch size, seed or number of steps": _digest(chosen),
        "data set": _summaries(data),
        "transform": _digest(_constants(drawn))
        if callable(drawn)
        else _summaries(drawn),
    }


def difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> str | None:
    """The first part in which two identities differ."""
    return next((p for p, x in one.items() if not _is_same(x, other.get(p, x))), None)


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return abs(one - other) <= 1e-5 * abs(other)
    return bool(one == other)


def _by_output(model: keras.Model, value: Any) -> Any:
    """With the outputs' numbers in place of their names, which may be automatic."""
    if not isinstance(value, Mapping):
        return value
    numbers = {name: n for n, name in enumerate(getattr(model, "output_names", ()))}
    entries = [(str(numbers.get(key, key)), each) for key, each in value.items()]
    return sorted(entries, key=lambda entry: entry[0])


def _summaries(arrays: Any) -> list[Any]:
    return [_summary(array) for array in keras.tree.flatten(arrays)]


def _summary(array: Any) -> Any:
    """A checksum of integers, and of floats two sums that depend on sign and place."""
    if isinstance(array, str | int):
        return array
    if not hasattr(array, "__array__") or isinstance(array, tf.RaggedTensor):
        return None
    array = np.atleast_1d(array)
    if array.dtype.kind not in "biuf":
        return None
    rows = array[spread(len(array), _MOST_ROWS)].astype(float)
    rows = np.nan_to_num(rows, posinf=0, neginf=0)
    if array.dtype.kind != "f":
        return [*array.shape, zlib.crc32(rows.tobytes())]
    # Multiples of the golden ratio spread evenly, and give no two places one weight.
    weights, rows = np.arange(1, rows.size + 1) * 0.6180339887 % 1, rows.ravel()
    sums = (weights @ np.abs(rows), weights @ (2 * np.abs(rows) + rows))
    return [*array.shape, *map(float, sums)]


def _constants(value: Any, depth: int = _MOST_DEPTH) -> Any:
    """What a function or an object of the user's computes with, as plain data."""
    inner = functools.partial(_constants, depth=depth - 1)
    if isinstance(value, str | int | float | np.number | None):
        return value
    if isinstance(value, np.ndarray | tf.Tensor):
        return _summary(value)
    if depth < 0:
        return None
    if isinstance(value, Mapping):
        return [(key, inner(x)) for key, x in value.items() if key != "name"]
    if isinstance(value, list | tuple):
        return [inner(x) for x in value[:_MOST_ROWS]]
    if isinstance(value, functools.partial):
        return [*map(inner, (value.func, value.args, value.keywords))]
    if isinstance(value, types.MethodType):
        own = getattr(value.__self__, "__dict__", {})
        names = getattr(getattr(value, "__code__", None), "co_names", ())
        return inner(value.__func__), inner({n: own[n] for n in names if n in own})
    if hasattr(value, "__wrapped__"):
        return inner(value.__wrapped__)
    if isinstance(value, keras.losses.Loss):
        return inner({k: x for k, x in vars(value).items() if not k.startswith("_")})
    module = getattr(value, "__module__", None) or "builtins"
    if module.partition(".")[0] in _LIBRARIES or isinstance(value, keras.Layer | type):
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, types.FunctionType):
        return _of_function(value, inner)
    own = getattr(value, "__dict__", None) if callable(value) else None
    return type(value).__name__, inner(own)


def _of_function(function: types.FunctionType, inner: Any) -> Any:
    code = function.__code__
    steps = list(dis.get_instructions(code))
    literals = [x for x in code.co_consts if isinstance(x, int | float | tuple)]
    operators = [step.argrepr for step in steps if step.opname == "BINARY_OP"]
    outer = {n: function.__globals__.get(n) for n in code.co_names}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            outer[name] = cell.cell_contents
    # What the function writes to is its state or its log, and changes during a run.
    written = {x.argval for x in steps if x.opname in ("STORE_DEREF", "STORE_GLOBAL")}
    fills = "append" in code.co_names or any(x.opname == "STORE_SUBSCR" for x in steps)
    # Of an object such as the parsed arguments, only the attributes in use count.
    for name, value in list(outer.items()):
        if not (callable(value) or isinstance(value, types.ModuleType)):
            own = getattr(value, "__dict__", {})
            outer |= {f"{name}.{n}": own[n] for n in code.co_names if n in own}
    read = [
        (name, inner(value))
        for name, value in sorted(outer.items())
        if name not in written and not (fills and isinstance(value, list | dict))
    ]
    defaults = function.__defaults__, function.__kwdefaults__
    return literals, operators, read, inner(defaults)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_described(value, {})).encode()).hexdigest()[:16]


def _described(value: Any, names: dict[str, int], is_name: bool = False) -> Any:
    if isinstance(value, Mapping):
        return [
            [str(key), _described(each, names, is_name or key in _NAMES)]
            for key, each in value.items()
            if key not in _IGNORED
        ]
    if isinstance(value, list | tuple):
        return [_described(each, names, is_name) for each in value]
    if isinstance(value, str) and is_name:
        return re.sub(r"_\d+$", "", value), names.setdefault(value, len(names))
    if isinstance(value, float | np.floating):
        return f"{value:.5g}"
    if isinstance(value, str | int | np.integer | None):
        return str(value)
    kind = getattr(value, "__name__", type(value).__name__)
    with contextlib.suppress(
        AttributeError, NotImplementedError, TypeError, ValueError
    ):
        return kind, _described(value.get_config(), names)
    return kind
