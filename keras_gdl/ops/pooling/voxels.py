"""Clusters from the cells of a grid. Only the occupied cells take memory."""

from collections.abc import Sequence

import tensorflow as tf

from keras_gdl.ops import kernels, segments, tensors, tracing
from keras_gdl.ops.geometry.rounding import Rounding
from keras_gdl.ops.tensors import MAX_COUNT, size_of

# In cells. A point on a border, such as float32's 0.7 for size 0.1, may have been
# rounded to just below it. So it is moved up by the first, and by up to the second for
# its own rounding and for its corner's.
_MARGIN, _MOST_SLACK = 1e-6, 1e-4

tf.no_gradient("KerasGdlVoxelClusters")


@tracing.replaceable
def clusters(
    positions: tf.Tensor,
    graph_ids: tf.Tensor | None,
    size: Sequence[float],
    origin: Sequence[float] | None,
) -> tf.Tensor:
    """Numbered by graph, and then by cell, with axis 0 varying fastest."""
    if ops := kernels.graph_ops():
        corner = None if origin is None else tf.constant(origin, tf.float64)
        given = map(kernels.optional, (corner, graph_ids))
        sides = tf.constant(size, tf.float64)
        return ops.keras_gdl_voxel_clusters(positions, sides, *given, 1)
    if graph_ids is None:
        numbers = tf.zeros([size_of(positions)], tf.int64)
    else:
        numbers = tensors.as_graph_ids(graph_ids, size_of(positions))
    rounding = Rounding.of(tf.stop_gradient(positions), numbers)
    positions = tf.stop_gradient(tf.cast(positions, tf.float64))
    sides = tf.constant(size, tf.float64)
    slack = rounding.slack(positions, _MOST_SLACK * sides)
    if origin is None:
        count = segments.count_segments(numbers)
        corners = -tf.gather(segments.segment_max(-positions, numbers, count), numbers)
        slack += rounding.slack(corners, _MOST_SLACK * sides)
    else:
        corners = tf.constant(origin, tf.float64)
    places = (positions - corners + slack) / sides + _MARGIN
    places = tensors.require(
        tf.reduce_all(tf.abs(places) < MAX_COUNT),
        places,
        f"`positions` must be finite, and within {MAX_COUNT:,} voxels of the origin.",
        lambda: (),
    )
    cells = tf.cast(places, tf.int64)
    cells -= tf.cast(tf.cast(cells, tf.float64) > places, tf.int64)  # Rounds down.
    for cell in reversed(tf.unstack(cells + MAX_COUNT, axis=1)):
        _, numbers = segments.distinct(numbers * (2 * MAX_COUNT) + cell)
    return numbers
