"""What tells one training run from another, and stays the same when it is started
again.

So the first weights don't count, nor the numbers in Keras's automatic names, nor the
last digits of data that another machine has computed.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_gdl.data.batches import Batches
from keras_gdl.data.examples import spread
from keras_gdl.internals.layers import layers_of

_NAMES = ("name", "keras_history", "input_layers", "output_layers")
_IGNORED = (
    *("build_config", "code", "compile_config", "digest", "module", "shared_object_id"),
)
_SETTINGS = ("batch_size", "class_weight", "initial_epoch", "steps_per_epoch")


def identity_of(model: keras.Model, data: Any, settings: Mapping[str, Any]) -> Any:
    """`settings` are the arguments of `fit`."""
    chosen = {name: settings.get(name) for name in _SETTINGS}
    if isinstance(data, Batches):
        seed = data._seed if data._has_own_seed else None
        chosen["dataset"] = data._batch_size, data._shuffle, seed
        data = data._count, data._some_arrays()
    else:
        data = data, settings.get("y"), settings.get("sample_weight")
    weights = [(v.shape, v.dtype, v.trainable) for v in model.weights]
    return {
        "model": _digest([*layers_of(model), weights]),
        "optimizer or learning rate": _digest(model.optimizer),
        "loss": _digest(model.loss),
        "batch size, seed or number of steps": _digest(chosen),
        "data set": [x for array in keras.tree.flatten(data) for x in _summary(array)],
    }


def difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> str | None:
    """The first part in which two identities differ."""
    for part, value in one.items():
        theirs = other.get(part, value)
        if isinstance(value, list) and len(value) == len(theirs):
            if not np.allclose(value, theirs, rtol=1e-4, atol=0):
                return part
        elif value != theirs:
            return part
    return None


def _summary(array: Any) -> list[float]:
    """The signs of eigenvectors don't change it."""
    if isinstance(array, str):
        array = np.frombuffer(array.encode(), np.uint8)
    if (
        not isinstance(array, int | np.ndarray)
        or np.asarray(array).dtype.kind not in "biuf"
    ):
        return []
    array = np.atleast_1d(array)
    rows = np.nan_to_num(
        array[spread(len(array), 1000)].astype(float), posinf=0, neginf=0
    )
    sizes = np.sqrt(np.square(rows).sum(axis=tuple(range(1, rows.ndim))))
    return [len(array), float(sizes @ np.arange(1, len(sizes) + 1))]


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
