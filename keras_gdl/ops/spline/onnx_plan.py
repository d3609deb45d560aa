"""The body of `SplinePlan`: all that follows from the edges and pseudo-coordinates."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_gdl.ops.onnx.primitives import cut, scatter
from keras_gdl.ops.onnx.rows import Groups, with_padding
from keras_gdl.ops.onnx.segments import without_padding
from keras_gdl.ops.spline import basis
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Widths
from keras_gdl.ops.tensors import Size, check_rows, size_of

BLOCK = 128


class PlanTables(NamedTuple):
    """Eight tensors of int64 and two of floats. Those that no layer needs are empty.

    The table holds the edges of each target. The blocks hold those of each knot cell,
    which use the same control points. Sources count from 1, so that the padding can
    read a row of zeros before them.
    """

    extremes: tf.Tensor  # The least and the greatest of both ends, as two edges.
    targets: tf.Tensor  # Those with edges, and the padding's.
    degrees: tf.Tensor
    further_groups: tf.Tensor
    table_sources: tf.Tensor  # [rows, width]
    table_places: tf.Tensor  # [rows, width] where each edge is in the blocks.
    block_sources: tf.Tensor  # [blocks, BLOCK]
    block_points: tf.Tensor  # [blocks, support]
    block_weights: tf.Tensor  # [blocks, BLOCK, support]
    table_factors: tf.Tensor  # [sum(kernel_size), rows, width] each axis's functions.


def make(
    edges: tf.Tensor,
    pseudo: tf.Tensor,
    counts: tuple[Size, Size],
    spline: Spline,
    aggregation: str,
    forms: Collection[str],
    widths: Widths,
) -> PlanTables:
    """For layers in these `forms`. Only the kernel needs the `widths`, and the `counts`
    of sources and targets: here each layer checks `extremes` against its own."""
    none, no_floats = tf.zeros([0], tf.int64), tf.zeros([0], pseudo.dtype)
    plan = PlanTables._make([none] * 8 + [no_floats] * 2)
    if not {"dense", "blocks"} & set(forms):
        return plan
    pseudo = check_rows("pseudo", pseudo, size_of(edges), "edge")
    sources, targets = tf.unstack(edges, axis=1)
    groups = Groups(targets)
    table = groups.table()
    ends = [with_padding(sources), with_padding(targets)]
    extremes = [[f(x) for x in ends] for f in (tf.reduce_min, tf.reduce_max)]
    plan = plan._replace(
        extremes=cut(tf.stack(extremes), 0, 2 * size_of(edges)),
        targets=table.keys,
        degrees=groups.sizes,
        further_groups=table.further_groups,
    )
    sources = with_padding(sources + 1)
    if "dense" in forms:
        plan = plan._replace(
            table_sources=tf.gather(sources, table.elements),
            table_factors=_factors(table.elements, pseudo, spline),
        )
    if "blocks" in forms:
        elements, points, weights = _blocks(pseudo, spline)
        slots = tf.reshape(elements, [-1])
        numbers = tf.range(size_of(slots), dtype=tf.int64)
        places = scatter(tf.zeros_like(sources), slots, numbers, "max")
        read = table.elements
        if aggregation == "max":
            read = without_padding(read, groups.padding)
        plan = plan._replace(
            table_places=tf.gather(places, read),
            block_sources=tf.gather(sources, elements),
            block_points=points,
            block_weights=weights,
        )
    return plan


def _factors(elements: tf.Tensor, pseudo: tf.Tensor, spline: Spline) -> tf.Tensor:
    factors = []
    located = _locate(elements, pseudo, spline)
    axes = (tf.unstack(values, spline.dimensions) for values in located)
    for size, cells, fractions in zip(spline.kernel_size, *axes, strict=True):
        terms = []
        for step, piece in enumerate(basis.pieces(fractions, spline.degree)):
            # For each control point, the cell in which this piece falls on it.
            homes = ((np.arange(size)[:, None] - step) % size).astype(float)
            terms.append(tf.cast(tf.equal(cells, homes), cells.dtype) * piece)
        factors.append(sum(terms[1:], terms[0]))
    shape = [sum(spline.kernel_size), -1, size_of(elements, 1)]
    return tf.reshape(tf.concat(factors, 0), shape)


def _blocks(pseudo: tf.Tensor, spline: Spline) -> tuple[tf.Tensor, ...]:
    """Each block's edges, its control points, and the edges' weights for those."""
    counts = np.array(spline.cells)[:, None]
    strides = np.cumprod(counts, axis=0) // counts
    cells = tf.reduce_sum(basis.locate(pseudo, spline)[0] * strides, 0)
    elements, cells = Groups(tf.cast(cells, tf.int64)).blocks(BLOCK)
    points = basis.control_points(cells // strides % counts, spline)
    weights = basis.weights(_locate(elements, pseudo, spline)[1], spline)
    weights = tf.reshape(tf.transpose(weights, [1, 0]), [-1, BLOCK, spline.support])
    return elements, tf.transpose(points, [1, 0]), weights


def _locate(
    elements: tf.Tensor, pseudo: tf.Tensor, spline: Spline
) -> tuple[tf.Tensor, tf.Tensor]:
    slots = tf.reshape(elements, [-1])
    return basis.locate(tf.gather(with_padding(pseudo), slots), spline)
