"""Filters as multipliers on a graph's modes."""

import functools

import numpy as np
import tensorflow as tf
from scipy.interpolate import CubicSpline

from keras_gdl.ops import placement, segments, tracing
from keras_gdl.ops.placeholders import onnx_node
from keras_gdl.ops.tensors import Size, size_of

# Eigenvalues that span less than this share of their size are one repeated value.
_NARROWEST_SPAN = 1e-2


@tracing.replaceable
def convolve(nodes: tf.Tensor, vectors: tf.Tensor, multipliers: tf.Tensor) -> tf.Tensor:
    """From `[N, B, Cin]` to `[N, B, Cout]`, by two large products and d small ones."""
    count, modes, signals = size_of(vectors), size_of(vectors, 1), size_of(nodes, 1)
    channels, filters = multipliers.shape[1:]
    spectra = transform(
        vectors, placement.reshape(nodes, lambda: [count, signals * channels])
    )
    spectra = tf.matmul(
        placement.reshape(spectra, lambda: [modes, signals, channels]), multipliers
    )
    output = tf.matmul(
        vectors, placement.reshape(spectra, lambda: [modes, signals * filters])
    )
    return placement.reshape(output, lambda: [count, signals, filters])


@tracing.replaceable
def transform(vectors: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    return tf.matmul(vectors, columns, transpose_a=True)


@tracing.onnx_form_of(transform)
def _transform_in_onnx(vectors: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The stock conversion would store a transposed copy of the basis too."""
    spec = tf.TensorSpec([vectors.shape[1], columns.shape[1]], columns.dtype)
    return onnx_node("Gemm", [vectors, columns], [spec], transA=1)[0]


def index_positions(modes: Size, spanned: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """The first `spanned` of the modes, spread evenly over [0, 1]."""
    last = tf.maximum(tf.cast(spanned, dtype) - 1, 1)
    return tf.cast(tf.range(modes, dtype=tf.int64), dtype) / last


def eigenvalue_positions(
    values: tf.Tensor, ends: tuple[float, float] | None
) -> tf.Tensor:
    """Where the eigenvalues lie between `ends`, which default to each graph's own."""
    if ends is not None:
        return (values - ends[0]) / (ends[1] - ends[0])
    last = values.shape.rank - 1
    low, high = (end(values, last, True) for end in (tf.reduce_min, tf.reduce_max))
    span = tf.maximum(high - low, _NARROWEST_SPAN * tf.abs(high))
    return (values - low) / tf.maximum(span, 1e-30)


def interpolate(kernel: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """The cubic spline through `kernel`'s rows, spread evenly over [0, 1]."""
    size, channels, filters = kernel.shape
    weights = spline_weights(size, positions)
    values = tf.matmul(weights, tf.reshape(kernel, [size, channels * filters]))
    count = size_of(positions)
    return placement.reshape(values, lambda: [count, channels, filters])


def spline_weights(size: int, positions: tf.Tensor) -> tf.Tensor:
    """`[n, size]` each point's share in that spline's value at `[n]` positions."""
    pieces = tf.constant(_pieces(size), positions.dtype)
    places = (size - 1) * positions
    places = tf.where(places < 0, tf.zeros_like(places), places)
    places = tf.where(places > size - 1, tf.ones_like(places) * (size - 1), places)
    # Clipped again as an integer, because NaN casts to anything.
    piece = tf.clip_by_value(tf.cast(places, tf.int64), 0, pieces.shape[0] - 1)
    x = tf.expand_dims(places - tf.cast(piece, places.dtype), 1)
    a, b, c, d = tf.unstack(segments.gather(pieces, piece), axis=1)
    return ((a * x + b) * x + c) * x + d


@functools.lru_cache(maxsize=8)
def _pieces(size: int) -> np.ndarray:
    """`[intervals, 4, size]`: each point's cubic, from the highest power down."""
    points = np.eye(size) if size > 1 else np.ones((2, 1))
    return CubicSpline(np.arange(len(points)), points).c.swapaxes(0, 1)
