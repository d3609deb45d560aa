"""Clusters from the cells of a grid. Only the occupied cells take memory."""

import tensorflow as tf

from keras_gdl.ops import segments, tensors
from keras_gdl.ops.geometry.rounding import Rounding
from keras_gdl.ops.operation import Kernel, operation
from keras_gdl.ops.tensors import MAX_COUNT, size_of

# In cells. A point on a border, such as float32's 0.7 for size 0.1, may have been
# rounded to just below it. So it is moved up by the first, and by up to the second for
# its own rounding and for its corner's.
_MARGIN, _MOST_SLACK = 1e-6, 1e-4


@operation("VoxelClusters", Kernel.IN_TENSORFLOW)
def clusters(
    positions: tf.Tensor,
    size: tf.Tensor,
    origin: tf.Tensor | None,
    graph_ids: tf.Tensor | None,
    follows_rounding: int = 1,
) -> tf.Tensor:
    """Numbered by graph, and then by cell, with axis 0 varying fastest.

    `size` and `origin` are float64. Only files of 0.2.0 don't follow the rounding.
    """
    if graph_ids is None:
        numbers = tf.zeros([size_of(positions)], tf.int64)
    else:
        numbers = tensors.as_graph_ids(graph_ids, size_of(positions))
    rounding = Rounding.of(tf.stop_gradient(positions), numbers)
    positions = tf.stop_gradient(tf.cast(positions, tf.float64))
    most = follows_rounding * _MOST_SLACK * size
    slack = rounding.slack(positions, most)
    if origin is None:
        count = segments.count_segments(numbers)
        corners = -tf.gather(segments.segment_max(-positions, numbers, count), numbers)
        slack += rounding.slack(corners, most)
    else:
        corners = origin
    places = (positions - corners + slack) / size + _MARGIN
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
