"""A model as a function between flat, named tensors: what a deployed file offers."""

import contextlib
import inspect
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.data.batches import Batches
from keras_gdl.data.graph_dataset import GraphDataset
from keras_gdl.data.tiled_dataset import TiledDataset
from keras_gdl.export.one_graph import counting_inputs, made_from, prefix_of
from keras_gdl.graph.precision import are_distorted
from keras_gdl.internals.layers import layers_of
from keras_gdl.ops import lost_digits
from keras_gdl.ops.tensors import MAX_UNUSED, require

_INDEX_INPUTS = ("edges", "graph_ids", "graph_sizes", "clusters", "slots")
_HALF_TYPES = ("float16", "bfloat16")


class Signature:
    def __init__(
        self, model: keras.Model, sample: Any = None, one_graph: bool = False
    ) -> None:
        if not isinstance(model, keras.Model):
            raise TypeError(
                f"Expected a keras.Model. Received: {type(model).__name__}."
            )
        self.model = model
        self._by_keyword = False
        # Keras would wrap an int64 index around to fit a narrower input.
        self._narrow = {
            x.name: np.iinfo(x.dtype)
            for x in getattr(model, "inputs", None) or ()
            if "int" in x.dtype and x.dtype not in ("int64", "uint64")
        }
        # Its arrays have a row for each node, edge or graph, unlike others'.
        self.is_batch_of_graphs = isinstance(sample, GraphDataset | TiledDataset)
        self._is_from_dataset = isinstance(sample, Batches)
        if one_graph and self.is_batch_of_graphs:
            sample = sample._batch(sample._numbers(0), sample._epoch, slice(1))[0]
        self.sample = sample = sample[0][0] if isinstance(sample, Batches) else sample
        # For each input that the file makes by itself, the one whose rows it counts.
        self._counted: dict[str, str] = {}
        if getattr(model, "inputs", None):
            inputs = (
                model.input if isinstance(model, keras.Function) else model.inputs[0]
            )
            self._specs = keras.tree.map_structure(
                lambda x: _spec(x.shape, x.dtype, x.name), inputs
            )
        else:
            self._specs = self._specs_of_subclass(sample)
        self.inputs: list[tf.TensorSpec] = keras.tree.flatten(self._specs)
        self.feed = None
        if sample is not None:
            values = self._values_of(sample, one_graph)
            self.inputs = list(map(self._wide_enough, self.inputs, values))
            self.feed = {
                spec.name: np.asarray(value, spec.dtype.as_numpy_dtype)
                for spec, value in zip(self.inputs, values, strict=True)
            }
        if self.feed is not None and not model.built:
            # Weights that were made during a trace would corrupt Keras's global state.
            self.call(*self.feed.values())
        if one_graph:
            self._counted = counting_inputs(self)

    def call(self, *tensors: Any) -> dict[str, tf.Tensor]:
        fitting = map(self._check_fit, self.inputs, tensors)
        checked = list(map(_check_emptiness, self.inputs, fitting))
        names = [spec.name for spec in self.inputs]
        for name, source in self._counted.items():
            checked[names.index(name)] = made_from(name, checked[names.index(source)])
        inputs = keras.tree.pack_sequence_as(self._specs, checked)
        outputs = self.model(**inputs) if self._by_keyword else self.model(inputs)
        if not tf.executing_eagerly():
            outputs = lost_digits.checked_for_serving(outputs, tensors)
        named = keras.tree.flatten_with_path(lost_digits.checked(outputs))
        return {
            _name(path, "output")
            if len(named) > 1 or _has_key(path)
            else "output": output
            for path, output in named
        }

    def _check_fit(self, spec: tf.TensorSpec, tensor: Any) -> Any:
        if (limits := self._narrow.get(spec.name)) is None:
            return tensor
        fits = ~tf.reduce_any((tensor < limits.min) | (tensor > limits.max))
        message = f"`{spec.name}` must fit into {limits.dtype}."
        return require(fits, tensor, message, lambda: ())

    def _specs_of_subclass(self, sample: Any) -> Any:
        """A subclassed model remembers the shapes of its first call, but no types."""
        parameters = inspect.signature(self.model.call).parameters.values()
        names = [
            p.name
            for p in parameters
            if p.default is p.empty and p.kind != p.VAR_KEYWORD
        ]
        self._by_keyword = len(names) > 1
        if sample is not None:
            if self._by_keyword and not isinstance(sample, Mapping):
                sample = OrderedDict(zip(names, sample, strict=True))
            elif self._by_keyword:
                sample = {
                    p.name: sample[p.name] for p in parameters if p.name in sample
                }
            return _specs_like(keras.tree.map_structure(np.asarray, sample))
        config = self.model.get_build_config() if self.model.built else None
        shapes = (config or {}).get("input_shape")
        if not isinstance(shapes, Mapping):
            raise ValueError(
                "The inputs of a subclassed model are known only after a call on one "
                "dict. Pass `sample`: one batch of inputs."
            )
        return _specs_like(self._blank_batch(shapes))

    def _blank_batch(self, shapes: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: self._blank_batch(shape)
            if isinstance(shape, Mapping)
            else keras.KerasTensor(
                shape, "int64" if name in _INDEX_INPUTS else "float32"
            )
            for name, shape in shapes.items()
        }

    def _values_of(self, sample: Any, one_graph: bool) -> list[np.ndarray]:
        if not isinstance(sample, Mapping):
            values = keras.tree.flatten(sample)
        else:
            by_path = dict(keras.tree.flatten_with_path(sample))
            values = [
                by_path.get(path, sample.get(spec.name))
                for path, spec in keras.tree.flatten_with_path(self._specs)
            ]
            for place, spec in enumerate(self.inputs if one_graph else ()):
                if values[place] is None and prefix_of(spec.name) is not None:
                    values[place] = np.zeros(0, np.int64)  # `call` replaces it.
        if len(values) != len(self.inputs) or any(value is None for value in values):
            names = [spec.name for spec in self.inputs]
            raise ValueError(f"`sample` must hold an array for each input: {names}.")
        return list(map(np.asarray, values))

    def _wide_enough(self, spec: tf.TensorSpec, value: np.ndarray) -> tf.TensorSpec:
        """Positions that need float64 keep it. Geometry layers get them whole."""
        if spec.dtype != tf.float32 or value.dtype != np.float64 or value.ndim != 2:
            return spec
        is_wide = self._is_from_dataset or are_distorted(value)[0]
        return tf.TensorSpec(spec.shape, tf.float64, spec.name) if is_wide else spec


def _check_emptiness(spec: tf.TensorSpec, tensor: Any) -> Any:
    """`[0, 10**9, 1]` takes no bytes in a request, but would size the nodes' arrays."""
    if spec.shape.as_list().count(None) < 2:
        return tensor
    shape = tf.shape(tensor, tf.int64)
    is_fair = (tf.reduce_min(shape) > 0) | (tf.reduce_max(shape) <= MAX_UNUSED)
    message = f"An empty `{spec.name}` must have no axis beyond {MAX_UNUSED}."
    # Unlike a guard on the tensor, this copies nothing.
    shape = require(is_fair, shape, message, lambda: ())
    return tf.ensure_shape(tf.reshape(tensor, shape), spec.shape)


def _spec(shape: Any, dtype: Any, name: str) -> tf.TensorSpec:
    dtype = tf.as_dtype(dtype)
    if dtype.is_integer:
        dtype = tf.int64
    return tf.TensorSpec(
        shape, tf.float32 if dtype.name in _HALF_TYPES else dtype, name
    )


def _specs_like(batch: Any) -> Any:
    named = keras.tree.flatten_with_path(batch)
    has_edges = any(path[-1:] == ("edges",) for path, _ in named)
    specs = []
    for path, x in named:
        # In [B, N, C] the nodes' number varies too, if the graph is an input.
        free = 2 if len(x.shape) == 3 and has_edges else min(len(x.shape), 1)
        is_float = tf.as_dtype(x.dtype).is_floating
        dtype = keras.config.floatx() if is_float else x.dtype
        specs.append(
            _spec((None,) * free + x.shape[free:], dtype, _name(path, "input"))
        )
    return keras.tree.pack_sequence_as(batch, specs)


def _has_key(path: tuple[Any, ...]) -> bool:
    return bool(path) and isinstance(path[0], str)


def _name(path: tuple[Any, ...], default: str) -> str:
    return "_".join(map(str, path if _has_key(path) else (default, *path)))


class _Float32Policy(keras.DTypePolicy):
    """Computes in float32, whatever the variables' type."""

    @property
    def compute_dtype(self) -> str:
        return "float32"


@contextlib.contextmanager
def computing_in_float32(model: keras.Model) -> Iterator[None]:
    """Half types are a way to train. onnxruntime's CPU has few kernels for them."""
    layers = [x for x in layers_of(model) if x.compute_dtype in _HALF_TYPES]
    policies = [layer.dtype_policy for layer in layers]
    try:
        for layer, policy in zip(layers, policies, strict=True):
            layer.dtype_policy = _Float32Policy(policy.name)
        yield
    finally:
        for layer, policy in zip(layers, policies, strict=True):
            layer.dtype_policy = policy
