"""Clusters around centres that lie a radius apart, by rounds of Luby's algorithm.

All decisions are made on integers, so every runtime makes the same ones.
"""

import tensorflow as tf

from keras_gdl.ops import segments, tensors
from keras_gdl.ops.geometry.points import Points, closeness
from keras_gdl.ops.operation import Kernel, operation
from keras_gdl.ops.tensors import MAX_COUNT, size_of

# A fixed number keeps the result local and the time linear. These leave about one node
# in a thousand undecided, which becomes a centre.
_ROUNDS = 3
# Squared lengths count in steps, of which the squared radius has the first number.
_STEPS, _MOST_STEPS = 2**14, 2**30
# `MAX_COUNT` over the golden ratio. It is odd, so its multiples never collide.
_GOLDEN = 1327217885


@operation("DiskClusters", Kernel.IN_TENSORFLOW)
def disk_clusters(
    positions: tf.Tensor,
    edges: tf.Tensor,
    graph_ids: tf.Tensor | None,
    priorities: tf.Tensor | None,
    radius: float,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each node's cluster, each cluster's centre, and that centre's priority."""
    positions, graph_ids = Points(positions, graph_ids).checked()[:2]
    count = size_of(positions)
    ends = tf.unstack(tensors.check_edges(edges, count, count), axis=1)
    columns = tf.unstack(tf.cast(positions, tf.float64), axis=1)
    squares = -closeness(*([tf.gather(x, rows) for x in columns] for rows in ends))
    squares = tf.minimum(squares * (_STEPS / (radius * radius)), _MOST_STEPS)
    squares = tf.cast(squares + 0.5, tf.int64)
    numbers = tf.range(count, dtype=tf.int64)
    if priorities is None:
        sums = segments.segment_sum(squares, ends[1], count)
        priorities = sums % _STEPS * MAX_COUNT + _scrambled(numbers, graph_ids)
    priorities = tensors.check_rows("priorities", priorities, count, "node")

    near = segments.indices_where(squares <= _STEPS)
    sources, targets, squares = (tf.gather(x, near) for x in (*ends, squares))
    is_centre = ~_find_members(sources, targets, priorities)
    to_centre = segments.indices_where(tf.gather(is_centre, sources))
    keys = tf.gather(squares * MAX_COUNT + sources, to_centre)
    nearest = -segments.segment_max(-keys, tf.gather(targets, to_centre), count)
    owners = tf.where(is_centre, numbers, nearest % MAX_COUNT)
    ranks = tf.cumsum(tf.cast(is_centre, tf.int64)) - 1
    centres = segments.indices_where(is_centre)
    return tf.gather(ranks, owners), centres, tf.gather(priorities, centres)


def _scrambled(numbers: tf.Tensor, graph_ids: tf.Tensor | None) -> tf.Tensor:
    """Breaks the ties of a lattice, by each node's place in its own graph."""
    if graph_ids is not None:
        graphs = segments.count_segments(graph_ids)
        firsts = -segments.segment_max(-numbers, graph_ids, graphs)
        numbers -= tf.gather(firsts, graph_ids)
    return numbers * _GOLDEN % MAX_COUNT


def _find_members(
    sources: tf.Tensor, targets: tf.Tensor, priorities: tf.Tensor
) -> tf.Tensor:
    """In a round, each undecided node that no undecided neighbour outranks becomes a
    centre. Then the undecided neighbours of the centres become members."""
    theirs, own = tf.gather(priorities, sources), tf.gather(priorities, targets)
    outranks = (theirs > own) | (tf.equal(theirs, own) & (sources < targets))

    def reaches(is_chosen: tf.Tensor) -> tf.Tensor:
        chosen = tf.cast(is_chosen, tf.int64)
        return segments.segment_sum(chosen, targets, size_of(priorities)) > 0

    is_member = tf.not_equal(priorities, priorities)
    is_undecided = ~is_member
    for _ in range(_ROUNDS):
        is_outranked = reaches(outranks & tf.gather(is_undecided, sources))
        is_covered = reaches(tf.gather(is_undecided & ~is_outranked, sources))
        is_undecided &= is_outranked
        is_member |= is_undecided & is_covered
        is_undecided &= ~is_covered
    return is_member
