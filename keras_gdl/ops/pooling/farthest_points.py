"""Clusters around centres that lie as far apart as they can.

In each round, the portable form picks one centre of every graph and measures all
points.
"""

import fractions
import math
from typing import Any

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.chunks import divide_up
from keras_gdl.ops.geometry.points import Points, closeness
from keras_gdl.ops.operation import Kernel, operation
from keras_gdl.ops.tensors import MAX_COUNT, size_of


def as_fraction(ratio: float) -> tuple[int, int]:
    """In floats, 0.07 of 100 points would be rounded up to 8."""
    most = MAX_COUNT - 1
    fraction = fractions.Fraction(ratio).limit_denominator(most)
    return fraction.as_integer_ratio() if fraction else (1, most)


@operation("FarthestPointClusters", Kernel.ALWAYS)
def clusters(
    positions: tf.Tensor, graph_ids: tf.Tensor | None, numerator: int, denominator: int
) -> tf.Tensor:
    """Numbered by graph, and then in the order in which the centres were picked."""
    points, ids, *_ = Points(positions, graph_ids).checked()
    count = tf.cast(size_of(points), tf.int64)
    zeros = tf.zeros([count], tf.int64)
    ids = zeros if ids is None else ids
    graphs = segments.count_segments(ids)
    sizes = segments.segment_sizes(ids, graphs, tf.int64)
    wanted = tf.gather(divide_up(sizes * numerator, denominator), ids)
    columns = tf.unstack(points, axis=1)
    countdown = count - tf.range(count, dtype=tf.int64)

    def largest_in_graph(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(segments.segment_max(values, ids, graphs), ids)

    def pick(_: Any, number: tf.Tensor, squares: tf.Tensor, owners: tf.Tensor) -> Any:
        is_farthest = tf.equal(squares, largest_in_graph(squares))
        centres = count - largest_in_graph(tf.where(is_farthest, countdown, zeros))
        new = -closeness(columns, [tf.gather(x, centres) for x in columns])
        # A place that is a centre already wins no point, and so makes no cluster.
        is_won = (new < squares) & (number < wanted)
        squares = tf.where(is_won, new, squares)
        owners = tf.where(is_won, number, owners)
        return tf.reduce_any(is_won), number + 1, squares, owners

    far = tf.fill([count], tf.constant(math.inf, points.dtype))
    *_, owners = tf.while_loop(
        lambda has_changed, *_: has_changed,
        pick,
        (count > 0, tf.zeros([], tf.int64), far, zeros),
        shape_invariants=tuple(map(tf.TensorShape, ([], [], [None], [None]))),
    )
    counts = segments.segment_max(owners + 1, ids, graphs)
    result = owners + tf.gather(tf.cumsum(counts) - counts, ids)
    return tf.ensure_shape(result, positions.shape[:1])
