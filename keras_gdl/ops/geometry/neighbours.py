"""The nearest sources of each target, by distance and then by index.

The kernel searches k-d trees. The portable form, which is also that of ONNX, compares a
few targets at a time with all sources of their graphs.
"""

import math

import numpy as np
import tensorflow as tf

from keras_gdl.ops import kernels, segments, tracing
from keras_gdl.ops.chunks import in_chunks
from keras_gdl.ops.geometry.points import Points, closeness
from keras_gdl.ops.tensors import Size, size_of

# Of `nearest_sources`. Also in custom_ops/cpu/graph/nearest.cc.
MAX_TABLE_WIDTH = 256

tf.no_gradient("KerasGdlNearestEdges")
tf.no_gradient("KerasGdlNearestSources")


def squared(radius: float | None, dtype: tf.DType) -> float:
    """With a margin for rounding, so that a point at the very radius is within it."""
    limits = np.finfo(dtype.as_numpy_dtype)
    square = math.inf if radius is None else radius * radius
    square *= 1 + 4 * float(limits.eps)
    return float(limits.dtype.type(square)) if square < float(limits.max) else math.inf


@tracing.replaceable
def nearest_edges(points: Points, k: int, squared_radius: float) -> tf.Tensor:
    if ops := kernels.search_ops():
        with kernels.on_cpu():
            return ops.keras_gdl_nearest_edges(
                *points.as_op_inputs(), k=k, squared_radius=str(squared_radius)
            )
    count = tf.cast(size_of(points.positions), tf.int64)
    # Without targets, a point finds itself too, unless enough others share its place.
    width = tf.clip_by_value(count, 1, k + (points.targets is None))
    table = _table(points.checked(), width, squared_radius)
    is_edge = table < count
    if points.targets is None:
        is_edge &= tf.not_equal(table, tf.range(count, dtype=tf.int64)[:, None])
        is_edge &= tf.cumsum(tf.cast(is_edge, tf.int64), axis=1) <= k
    places = segments.indices_where(tf.reshape(is_edge, [-1]))
    sources = tf.gather(tf.reshape(table, [-1]), places)
    return tf.stack([sources, tf.truncatediv(places, width)], axis=1)


@tracing.replaceable
def nearest_sources(points: Points, k: int) -> tf.Tensor:
    """`[M, k]`, for points with targets. The number of sources stands for none."""
    if ops := kernels.search_ops():
        with kernels.on_cpu():
            table = ops.keras_gdl_nearest_sources(*points.as_op_inputs(), k=k)
    else:
        table = _table(points.checked(), k, math.inf)
    return tf.ensure_shape(table, [None, k])


def _table(points: Points, width: Size, squared_radius: float) -> tf.Tensor:
    """Each target's row of nearest sources, filled up with the number of sources."""
    sources, ids, targets, target_ids = points
    if targets is None:
        targets, target_ids = sources, ids
    count, rows = (tf.cast(size_of(x), tf.int64) for x in (sources, targets))
    width, dtype = tf.cast(width, tf.int64), sources.dtype
    # Sources at infinity fill any row, and one more target keeps the loop from being
    # empty.
    far = tf.constant(math.inf, dtype)
    columns = [_padded(x, width, far) for x in tf.unstack(sources, axis=1)]
    target_columns = [_padded(x, 1, 0) for x in tf.unstack(targets, axis=1)]
    if ids is not None:
        ids, target_ids = _padded(ids, width, -1), _padded(target_ids, 1, 0)
    least = -min(squared_radius, float(dtype.max))

    def search(chunk: tf.Tensor) -> tf.Tensor:
        places = [tf.expand_dims(tf.gather(x, chunk), 1) for x in target_columns]
        if ids is None:
            scores = closeness(places, columns)
        else:
            graphs = tf.expand_dims(tf.gather(target_ids, chunk), 1)
            is_between = (ids >= tf.reduce_min(graphs)) & (ids <= tf.reduce_max(graphs))
            near = segments.indices_where(is_between | (ids < 0))
            scores = closeness(places, [tf.gather(x, near) for x in columns])
            scores = tf.where(tf.equal(graphs, tf.gather(ids, near)), scores, -far)
        best, found = tf.math.top_k(scores, tf.cast(width, tf.int32))
        found = tf.cast(found, tf.int64) if ids is None else tf.gather(near, found)
        return tf.where(best >= least, found, count)

    table = in_chunks(search, tf.maximum(rows, 1), count + width, tf.int64)
    return tf.reshape(table[:rows], [rows, width])


def _padded(vector: tf.Tensor, count: Size, value: float | tf.Tensor) -> tf.Tensor:
    return tf.concat([vector, tf.fill([count], tf.cast(value, vector.dtype))], 0)
