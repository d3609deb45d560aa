"""Filters with weights of their own at every node of a fixed graph.

Each node's connections fill rows of one width, so that a row is one small matrix
product. A hub takes several rows, and costs no more than its edges.
"""

import numpy as np
import tensorflow as tf

from keras_gdl.ops import placement, segments
from keras_gdl.ops.tensors import size_of


class ReceptiveFields:
    """Each node with its distinct sources, ordered by target and then by source."""

    def __init__(self, edges: np.ndarray, count: int) -> None:
        loops = np.arange(count) * (count + 1)
        keys = np.union1d(edges[:, 1] * count + edges[:, 0], loops)
        targets, sources = np.divmod(keys, count)
        self.num_nodes, self.num_connections = count, len(keys)

        sizes = np.bincount(targets)
        is_even = sizes.max() <= 2 * sizes.mean()
        width = sizes.max() if is_even else int(np.ceil(sizes.mean()))
        rows = -(-sizes // width)
        self._row_targets = np.repeat(np.arange(count), rows)
        shifts = (np.cumsum(rows) - rows) * width - (np.cumsum(sizes) - sizes)
        # Padding reads a row of zeros after the last, of the kernel and of the nodes.
        self._connections = np.full((rows.sum(), width), len(keys))
        self._connections.flat[np.arange(len(keys)) + shifts[targets]] = range(
            len(keys)
        )
        self._sources = np.append(sources, count)[self._connections]

    def convolve(self, nodes: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """From `[N, B, Cin]` to `[N, B, Cout]`."""
        (rows, width), (_, channels, filters) = self._sources.shape, kernel.shape
        inputs = _gather_padded(tf.transpose(nodes, [0, 2, 1]), self._sources)
        signals = size_of(nodes, 1)
        inputs = placement.reshape(inputs, lambda: [rows, width * channels, signals])
        weights = _gather_padded(kernel, self._connections)
        weights = tf.reshape(weights, [rows, width * channels, filters])
        output = tf.matmul(inputs, weights, transpose_a=True)
        if rows == self.num_nodes:
            return output
        targets = tf.constant(self._row_targets, tf.int64)
        return segments.segment_sum(output, targets, self.num_nodes)


def _gather_padded(values: tf.Tensor, indices: np.ndarray) -> tf.Tensor:
    padded = tf.pad(values, [[0, 1], [0, 0], [0, 0]])
    return segments.gather(padded, tf.constant(indices.ravel(), tf.int64))
