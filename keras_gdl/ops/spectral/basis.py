"""The modes of one graph, or of each graph of a batch."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import tensorflow as tf

from keras_gdl.ops import placement, segments, tensors
from keras_gdl.ops.pooling.pooling import as_graph_sizes
from keras_gdl.ops.spectral import blocks, multipliers, signals
from keras_gdl.ops.tensors import Size, size_of
from keras_gdl.spectra.spectrum import Spectrum, SurfaceSpectrum


class Basis(NamedTuple):
    """Signals are `[N, B, C]`. Their spectra are `[d, B, C]`, or `[G, d, B, C]`."""

    values: tf.Tensor  # [d], or [G, d]
    vectors: tf.Tensor  # [N, d]
    mass: tf.Tensor | None  # [N]
    sizes: tf.Tensor | None  # [G]

    @classmethod
    def checked(cls, basis: Any, graph_sizes: Any, dtype: tf.DType) -> Self:
        values, vectors, mass = parts_of(basis)
        values, vectors = (tensors.as_floats(x, dtype) for x in (values, vectors))
        check_ranks(values.shape, vectors.shape, is_batch=graph_sizes is not None)
        count, modes, sizes = size_of(vectors), size_of(vectors, 1), None
        if mass is not None:
            mass = tensors.as_floats(mass, dtype)
            tensors.check_rank("mass", mass.shape, {1: "[num_nodes]"})
            mass = tensors.check_rows("mass", mass, count, "node")
        if graph_sizes is None:
            values = tensors.check_rows("values", values, modes, "mode")
            if not isinstance(count, int) or count > blocks.LONG_PRODUCT:
                # As a batch of one, whose long sums are accurate.
                values, sizes = values[None], tf.reshape(tf.cast(count, tf.int64), [1])
        else:
            sizes = as_graph_sizes(graph_sizes, count)
            sizes = tensors.check_rows("values", values, size_of(sizes), "graph", sizes)
            values = tensors.check_rows(
                "values.T", tf.transpose(values), modes, "mode", values
            )
            vectors = signals.spoil_under_xla(vectors, tf.reduce_sum(sizes) != count)
        return cls(values, vectors, mass, sizes)

    @property
    def modes(self) -> Size:
        return size_of(self.vectors, 1)

    def own_modes(self) -> tf.Tensor:
        """`[]` or `[G, 1]`: how many of the modes aren't padding."""
        nodes = size_of(self.vectors) if self.sizes is None else self.sizes[:, None]
        return tf.minimum(tf.cast(nodes, tf.int64), self.modes)

    def weighted(self, nodes: tf.Tensor) -> tf.Tensor:
        """`M x`."""
        nodes = signals.check_count(nodes, size_of(self.vectors))
        return segments.weighted(nodes, self.mass)

    def project(self, nodes: tf.Tensor) -> tf.Tensor:
        """`Vᵀ M x`."""
        batch, channels = size_of(nodes, 1), size_of(nodes, 2)
        count, modes = size_of(self.vectors), self.modes
        if self.sizes is None:
            columns = placement.reshape(
                self.weighted(nodes), lambda: [count, batch * channels]
            )
            spectra, graphs = multipliers.transform(self.vectors, columns), []
        else:
            columns = placement.reshape(
                signals.check_count(nodes, count), lambda: [count, batch * channels]
            )
            spectra = blocks.project(self.vectors, columns, self.sizes, self.mass)
            graphs = [size_of(self.sizes)]
        return placement.reshape(spectra, lambda: [*graphs, modes, batch, channels])

    def expand(self, spectra: tf.Tensor) -> tf.Tensor:
        """`V s`."""
        *leading, batch, channels = (
            size_of(spectra, a) for a in range(spectra.shape.rank)
        )
        columns = placement.reshape(spectra, lambda: [*leading, batch * channels])
        if self.sizes is None:
            rows = tf.matmul(self.vectors, columns)
        else:
            rows = blocks.expand(self.vectors, columns, self.sizes)
        count = size_of(self.vectors)
        return placement.reshape(rows, lambda: [count, batch, channels])


def parts_of(basis: Any) -> tuple[Any, Any, Any]:
    """The values, the vectors and the mass or None, of a basis or of its shape."""
    if isinstance(basis, Spectrum | SurfaceSpectrum):
        basis = basis._asdict()
    if not isinstance(basis, Mapping) or not {"values", "vectors"} <= basis.keys():
        raise ValueError(
            '`basis` must be a dict with "values" and "vectors", as `FixedSpectrum` '
            "and `LaplacianSpectrum` return it."
        )
    return basis["values"], basis["vectors"], basis.get("mass")


def check_ranks(values: Any, vectors: Any, is_batch: bool) -> None:
    if tf.TensorShape(values).rank != 1 + is_batch:
        raise ValueError(
            "`values` must have shape [modes] for one graph, or [num_graphs, modes] "
            f"together with `graph_sizes`. Received: shape {tf.TensorShape(values)}, "
            f"{'with' if is_batch else 'without'} `graph_sizes`."
        )
    tensors.check_rank("vectors", vectors, {2: "[num_nodes, modes]"})
