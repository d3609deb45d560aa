"""Positions in a frame that belongs to their own graph."""

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.pooling.pooling import as_graph_sizes, pool_graphs
from keras_gdl.ops.tensors import size_of

# ONNX has no eigensolver. So many squarings tell apart variances that differ by 1e-5.
_SQUARINGS = 22
# Variances or skews that differ by much less than this count as equal.
_TIE = 1e-3
_TINY = 1e-200
# The signs that keep a frame right-handed, and how much each axis's skew counts. The
# longer an axis, the less its skew changes between similar shapes.
_SIGNS = [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
_VOTES = [9, 3, 1]


class Graphs:
    """Takes float64 values from nodes to their graphs, and back."""

    def __init__(self, positions: tf.Tensor, graph_sizes: tf.Tensor | None) -> None:
        count = tf.cast(size_of(positions), tf.int64)
        sizes = tf.reshape(count, [1]) if graph_sizes is None else graph_sizes
        self._sizes = as_graph_sizes(sizes, count)
        self._ids = segments.segments_of_sizes(self._sizes, count)

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        return pool_graphs(values, self._sizes, "mean")

    def to_nodes(self, values: tf.Tensor) -> tf.Tensor:
        return segments.gather(values, self._ids)

    def centered(self, positions: tf.Tensor) -> tf.Tensor:
        positions = tf.cast(positions, tf.float64)
        # The first mean's last bits follow the order of its sum, which would decide
        # the ties of a search. The second takes that error out.
        for _ in range(2):
            positions -= self.to_nodes(self.mean(positions))
        return positions


def along_principal_axes(positions: tf.Tensor, graphs: Graphs) -> tf.Tensor:
    """The gradient takes the axes for constants."""
    centered = graphs.centered(positions)
    points = tf.stop_gradient(centered)
    products = tf.reshape(points[:, :, None] * points[:, None, :], [-1, 9])
    covariance = tf.reshape(graphs.mean(products), [-1, 3, 3])
    total = _trace(covariance) + _TINY
    covariance /= total
    first = _leading(covariance)
    last = _leading(tf.eye(3, dtype=tf.float64) - covariance)
    axes = tf.stack([first, cross(last, first), last], 2)

    def along(points: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
        matrices = graphs.to_nodes(tf.reshape(axes, [-1, 9]))
        rows = tf.split(matrices, 3, axis=1)
        x, y, z = (points[:, n : n + 1] * row for n, row in enumerate(rows))
        return x + y + z

    variances = tf.reduce_sum(axes * tf.matmul(covariance, axes), 1)
    gaps = (variances[:, :2] - variances[:, 1:]) / _TIE
    upper, lower = tf.unstack(_fading(gaps * gaps), axis=1)
    axes *= tf.stack([upper, upper * lower, lower], 1)[:, None]
    turned = along(points, axes / tf.sqrt(total))
    skews = graphs.mean(turned * turned * turned) / (variances + _TIE) ** 1.5
    signs = tf.constant(_SIGNS, tf.float64)
    scores = tf.matmul(skews * _VOTES, signs, transpose_b=True)
    signs = tf.matmul(tf.nn.softmax(scores / _TIE), signs)
    return along(centered, axes * signs[:, None])


def cross(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Of `[N, 3]` vectors. TensorFlow's own op has no ONNX form."""
    (ax, ay, az), (bx, by, bz) = tf.unstack(a, axis=1), tf.unstack(b, axis=1)
    return tf.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], 1)


def _fading(x: tf.Tensor) -> tf.Tensor:
    return 1 - tf.exp(-x)


def _trace(matrices: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(matrices * tf.eye(3, dtype=tf.float64), [1, 2], keepdims=True)


def _leading(matrices: tf.Tensor) -> tf.Tensor:
    """A unit eigenvector of the largest eigenvalue, with either sign."""
    for _ in range(_SQUARINGS):
        matrices = tf.matmul(matrices, matrices)
        matrices /= _trace(matrices) + _TINY
    # Each row is now a multiple of the vector. The longest has kept the most digits.
    vector, *others = tf.unstack(matrices, axis=1)
    for row in others:
        vector = tf.where(_square(row) > _square(vector), row, vector)
    return vector / tf.sqrt(_square(vector) + _TINY)


def _square(vectors: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(vectors * vectors, 1, keepdims=True)
