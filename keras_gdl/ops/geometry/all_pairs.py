"""The search that compares a few targets at a time with all sources of their graphs."""

import math

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.chunks import in_chunks
from keras_gdl.ops.geometry.largest import largest
from keras_gdl.ops.geometry.points import Points, closeness
from keras_gdl.ops.onnx.rows import with_padding
from keras_gdl.ops.tensors import size_of


def all_pairs(
    points: Points, reach: float, rows: tf.Tensor, width: tf.Tensor
) -> tf.Tensor:
    """See `neighbours.Search`, for the last two arguments."""
    sources, ids, targets, target_ids = points.with_targets()
    none, count = (tf.cast(size_of(x), tf.int64) for x in (sources, rows))
    # A GPU's `TopK` fills up rows with the type's lowest, which must not count.
    least = -min(reach * reach, float(sources.dtype.max) / 2)
    # A source at infinity and one more target keep every tensor from being empty.
    far = tf.constant(math.inf, sources.dtype)
    columns = [with_padding(x, far) for x in tf.unstack(sources, axis=1)]
    targets = with_padding(tf.gather(targets, rows))
    if ids is not None:
        ids, target_ids = (
            with_padding(ids, -1),
            with_padding(tf.gather(target_ids, rows)),
        )

    def search(chunk: tf.Tensor) -> tf.Tensor:
        places = tf.split(tf.gather(targets, chunk), len(columns), axis=1)
        if ids is None:
            near, scores = (
                tf.range(none + 1, dtype=tf.int64),
                closeness(places, columns),
            )
        else:
            graphs = tf.expand_dims(tf.gather(target_ids, chunk), 1)
            is_between = (ids >= tf.reduce_min(graphs)) & (ids <= tf.reduce_max(graphs))
            near = segments.indices_where(is_between | (ids < 0))
            scores = closeness(places, [tf.gather(x, near) for x in columns])
            scores = tf.where(tf.equal(graphs, tf.gather(ids, near)), scores, -far)
        return largest(scores, near, width, least, none)[1]

    return in_chunks(search, tf.maximum(count, 1), none + width, tf.int64)[:count]
