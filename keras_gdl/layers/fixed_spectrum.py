import hashlib
import math
import weakref
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops.spectral import signals
from keras_gdl.spectra.spectrum import Spectrum, SurfaceSpectrum, check_spectrum

# A config only names its basis. `clone_model` copies no weights, and finds them here.
_LAYERS_BY_DIGEST: weakref.WeakValueDictionary[str, "FixedSpectrum"] = (
    weakref.WeakValueDictionary()
)


@register
class FixedSpectrum(GraphLayer):
    """One graph's basis, for any number of `SpectralConv` layers.

    A filter on modes is only right with the basis that it was trained on. So the basis
    is held in non-trainable weights, which `save` and `save_weights` both store.

    Args:
        spectrum: From `keras_gdl.spectrum` or `keras_gdl.surface_spectrum`.

    Call arguments:
        nodes: `[N, C]` or `[B, N, C]` signals on the graph, which tie the layer into
            the model.

    Returns:
        `{"values": [d], "vectors": [N, d]}`, in at least float32. A surface's has
        `"mass": [N]` too.

    Example:

    >>> path = gdl.Graph([[0, 1], [1, 0], [1, 2], [2, 1]])
    >>> basis = gdl.layers.FixedSpectrum(gdl.spectrum(path, 2))(keras.Input((3, 1)))
    >>> basis["values"].shape, basis["vectors"].shape
    ((2,), (3, 2))
    """

    _takes_nodes = False

    def __init__(self, spectrum: Spectrum | SurfaceSpectrum, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        values, vectors, *mass = check_spectrum(spectrum)
        self.values = self._add_constant("values", values)
        self.vectors = self._add_constant("vectors", vectors)
        self.mass = self._add_constant("mass", mass[0]) if mass else None
        self.built = True

    def _add_constant(self, name: str, array: np.ndarray) -> keras.Variable:
        return self.add_weight(
            name=name,
            shape=array.shape,
            initializer=lambda shape, dtype: array.astype(dtype),
            dtype=self.wide_dtype.name,
            trainable=False,
            autocast=False,
        )

    def call(self, nodes: Any) -> dict[str, tf.Tensor]:
        signals.check_count(self.as_values(nodes), self.vectors.shape[0], axis=-2)
        return {weight.name: self.widen(weight) for weight in self.weights}

    def get_config(self) -> dict[str, Any]:
        digest = hashlib.sha256(b"".join(self.get_weights())).hexdigest()
        _LAYERS_BY_DIGEST[digest] = self
        basis = {"shape": [*self.vectors.shape], "has_mass": self.mass is not None}
        return {**self.config_with(), **basis, "digest": digest}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        shape, twin = config.pop("shape"), _LAYERS_BY_DIGEST.get(config.pop("digest"))
        has_mass = config.pop("has_mass", False)
        kind = SurfaceSpectrum if has_mass else Spectrum
        if twin is not None:
            return cls(kind(*twin.get_weights()), **config)
        shapes = [shape[1:], shape, shape[:1]][: len(kind._fields)]
        layer = cls(kind(*(np.zeros(part, "float32") for part in shapes)), **config)
        # Until the weights are loaded, the model must not give plausible numbers.
        for weight in layer.weights:
            weight.assign(np.full(weight.shape, math.nan, "float32"))
        return layer
