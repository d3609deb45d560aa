"""All that a convolution's ONNX form computes from the edges and pseudo-coordinates.

Each result is made once, for all the layers that take the same tensors.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_gdl.export.primitives import scatter
from keras_gdl.export.rows import Groups, with_padding
from keras_gdl.export.sharing import shared
from keras_gdl.ops import segments
from keras_gdl.ops.spline import basis
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.tensors import size_of

BLOCK = 128


class Blocks(NamedTuple):
    """The edges of each knot cell, which use the same control points, in blocks."""

    sources: tf.Tensor  # [blocks, BLOCK]
    weights: tf.Tensor  # [blocks, BLOCK, support]
    points: tf.Tensor  # [blocks, support]
    places: tf.Tensor  # [E + 1] where each edge, and the padding, is in the blocks.


class EdgeLayout:
    """Sources count from 1, so that the padding can read a row of zeros before them."""

    def __init__(self, edges: tf.Tensor) -> None:
        sources, targets = tf.unstack(edges, axis=1)
        self._sources = with_padding(sources + 1)
        # Layers needn't agree on how many targets without edges follow the last.
        self.targets = Groups(targets, segments.count_segments(targets))
        self.table = self.targets.table()

    @shared
    def table_sources(self) -> tf.Tensor:
        return tf.gather(self._sources, self.table.elements)

    @shared
    def table_factors(self, pseudo: tf.Tensor, spline: Spline) -> list[tf.Tensor]:
        """Each axis's basis functions at the table's edges: `[size, rows, width]`."""
        factors, width = [], size_of(self.table.elements, 1)
        located = self._locate(self.table.elements, pseudo, spline)
        axes = (tf.unstack(values, spline.dimensions) for values in located)
        for size, cells, fractions in zip(spline.kernel_size, *axes, strict=True):
            terms = []
            for step, piece in enumerate(basis.pieces(fractions, spline.degree)):
                # For each control point, the cell in which this piece falls on it.
                homes = ((np.arange(size)[:, None] - step) % size).astype(float)
                terms.append(tf.cast(tf.equal(cells, homes), cells.dtype) * piece)
            factors.append(tf.reshape(sum(terms[1:], terms[0]), [size, -1, width]))
        return factors

    @shared
    def blocks(self, pseudo: tf.Tensor, spline: Spline) -> Blocks:
        counts = np.array(spline.cells)[:, None]
        strides = np.cumprod(counts, axis=0) // counts
        cells = tf.reduce_sum(basis.locate(pseudo, spline)[0] * strides, 0)
        groups = Groups(tf.cast(cells, tf.int64), math.prod(spline.cells))
        elements, cells = groups.blocks(BLOCK)
        weights = basis.weights(self._locate(elements, pseudo, spline)[1], spline)
        points = basis.control_points(cells // strides % counts, spline)
        slots = tf.reshape(elements, [-1])
        numbers = tf.range(size_of(slots), dtype=tf.int64)
        places = scatter(tf.zeros_like(self._sources), slots, numbers, "max")
        return Blocks(
            tf.gather(self._sources, elements),
            tf.reshape(tf.transpose(weights, [1, 0]), [-1, BLOCK, spline.support]),
            tf.transpose(points, [1, 0]),
            places,
        )

    def _locate(
        self, elements: tf.Tensor, pseudo: tf.Tensor, spline: Spline
    ) -> tuple[tf.Tensor, tf.Tensor]:
        slots = tf.reshape(elements, [-1])
        return basis.locate(tf.gather(with_padding(pseudo), slots), spline)
