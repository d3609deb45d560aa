"""A k-d tree for each graph, built by sorting the rows of matrices.

The points lie in one vector of *slots*. A graph has a power of two of them, with the
spare ones at its end, and larger graphs come first. So a run of `2**i` slots that
starts at a multiple of `2**i` is either a cell of one tree or a set of whole trees, and
one reshape gives all cells of a size. A *node* is such a run of `FAN_OUT**level` slots.
"""

from typing import NamedTuple

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.geometry.largest import take_in_rows, top_k
from keras_gdl.ops.tensors import MAX_COUNT, size_of

# The points of a leaf, and the children of any other node.
FAN_OUT = 16
# A spare slot lies this far below 0 on each axis. That is far beyond any valid point,
# yet the squared distance to it is finite in float32.
FAR = 1e17


class Leaves(NamedTuple):
    """A row of points for each leaf. The last leaf is empty."""

    coordinates: list[tf.Tensor]  # One matrix for each axis.
    indices: tf.Tensor  # A spare slot has the number of points.


class Branches(NamedTuple):
    """A row of children for each node above the leaves, level by level from the top.
    An empty node follows the last level."""

    lows: list[tf.Tensor]  # The corners of the children's boxes, axis by axis.
    highs: list[tf.Tensor]
    indices: tf.Tensor  # The lowest in each child.


class Forest(NamedTuple):
    leaves: Leaves
    branches: Branches
    slots: tf.Tensor  # Of each point, and then one beyond all nodes.
    firsts: tf.Tensor  # Each graph's first slot. An empty graph has the empty leaf.
    lasts: tf.Tensor
    largest: tf.Tensor  # The most points in a graph.
    top_span: tf.Tensor  # The slots of a node at the level where one holds any graph.


def plant(positions: tf.Tensor, graph_ids: tf.Tensor, graphs: tf.Tensor) -> Forest:
    """`graphs` exceeds every id that will be looked up."""
    count = tf.cast(size_of(positions), tf.int64)
    sizes = segments.segment_sizes(graph_ids, graphs + 1, tf.int64)
    # One more graph, without points, owns the empty leaf.
    has_slots = (sizes > 0) | tf.equal(tf.range(graphs + 1, dtype=tf.int64), graphs)
    capacities = _capacities(sizes)
    given = capacities * tf.cast(has_slots, tf.int64)
    total = tf.reduce_sum(given)
    owners = segments.segments_of_sizes(given - sizes, total - count)
    owners = tf.concat([graph_ids, owners], 0)
    order = top_k(tf.gather(given, owners) * MAX_COUNT - owners, total)[1]
    numbers = tf.range(total, dtype=tf.int64)
    lasts = segments.segment_max(numbers, tf.gather(owners, order), graphs + 1)
    lasts = tf.where(has_slots, lasts, total - 1)

    # With the negatives beside the coordinates, one maximum gives a box's two corners.
    signed = tf.concat([positions, -positions], 1)
    signed = tf.concat([signed, tf.fill([1, signed.shape[1]], _spare(signed))], 0)
    members = _split_cells(signed, tf.minimum(order, count), given)
    slots = segments.segment_sum(numbers, members, count + 1)
    slots = tf.concat([slots[:-1], tf.constant([2**62], tf.int64)], 0)

    values = tf.transpose(tf.gather(signed, members))
    values = tf.reshape(values, [signed.shape[1], -1, FAN_OUT])
    coordinates = tf.unstack(values[: positions.shape[1]])
    leaves = Leaves(coordinates, tf.reshape(members, [-1, FAN_OUT]))
    # A GPU may reduce integers as float32, and too low a count would cap every beam.
    largest = tf.cast(tf.reduce_max(tf.cast(sizes, tf.float64)), tf.int64)
    branches, top_span = _branches(values, leaves.indices, count, largest)
    firsts = lasts + 1 - capacities
    return Forest(leaves, branches, slots, firsts, lasts, largest, top_span)


def _capacities(sizes: tf.Tensor) -> tf.Tensor:
    """The least power of two that holds each size, and a leaf."""
    half = tf.constant(FAN_OUT // 2, tf.int64)
    for bits in (16, 8, 4, 2, 1):
        half = tf.where(half * 2**bits < sizes, half * 2**bits, half)
    return 2 * half


def _split_cells(
    signed: tf.Tensor, members: tf.Tensor, capacities: tf.Tensor
) -> tf.Tensor:
    """Sorts each cell along its widest axis, then each of its halves, and so on."""
    axes = signed.shape[1] // 2

    def split(span: tf.Tensor, members: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        used = tf.reduce_sum(capacities * tf.cast(capacities >= span, tf.int64))
        count = tf.truncatediv(used, span)
        cells, rest = tf.split(
            members, tf.stack([used, size_of(members) - used]), num=2
        )
        values = tf.transpose(tf.gather(signed, cells))
        values = tf.reshape(values, tf.stack([2 * axes * count, span]))
        extents = tf.reduce_sum(tf.reshape(tf.reduce_max(values, 1), [2, axes, -1]), 0)
        widest = tf.reshape(top_k(tf.transpose(extents), 1)[1], [-1])
        keys = tf.gather(values, widest * count + tf.range(count, dtype=tf.int64))
        cells = tf.reshape(cells, tf.stack([count, span]))
        cells = tf.reshape(take_in_rows(cells, top_k(keys, span)[1]), [-1])
        return tf.truncatediv(span, 2), tf.concat([cells, rest], 0)

    return tf.while_loop(
        lambda span, _: span > FAN_OUT,
        split,
        (tf.reduce_max(capacities), members),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )[1]


def _branches(
    values: tf.Tensor, indices: tf.Tensor, count: tf.Tensor, largest: tf.Tensor
) -> tuple[Branches, tf.Tensor]:
    """From the leaves' signed coordinates. Returns the top level's span too."""
    axes, height = values.shape[0] // 2, values.shape[0] + 1
    # Minus the lowest index is a maximum too, and float64 holds it exactly.
    lowest = tf.reduce_max(-tf.cast(indices, tf.float64), 1)
    nodes = tf.cast(tf.reduce_max(values, 2), tf.float64)
    nodes = tf.concat([nodes, tf.expand_dims(lowest, 0)], 0)

    def join(
        span: tf.Tensor, nodes: tf.Tensor, table: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        filling = tf.fill([height, -size_of(nodes, 1) % FAN_OUT], _spare(nodes))
        rows = tf.reshape(tf.concat([nodes, filling], 1), [height, -1, FAN_OUT])
        return span * FAN_OUT, tf.reduce_max(rows, 2), tf.concat([rows, table], 1)

    empty = tf.fill([height, 1, FAN_OUT], _spare(nodes))
    shapes = (), (height, None), (height, None, FAN_OUT)
    span, _, table = tf.while_loop(
        lambda span, *_: span < largest,
        join,
        (tf.constant(FAN_OUT, tf.int64), nodes, empty),
        shape_invariants=tuple(map(tf.TensorShape, shapes)),
    )
    *corners, lowest = tf.unstack(table)
    corners = [tf.cast(x, values.dtype) for x in corners]
    lowest = tf.minimum(tf.cast(-lowest, tf.int64), count)
    return Branches([-x for x in corners[axes:]], corners[:axes], lowest), span


def _spare(like: tf.Tensor) -> tf.Tensor:
    return tf.constant(-FAR, like.dtype)
