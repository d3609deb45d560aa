"""The nearest sources of each target, by distance and then by index.

The kernel searches k-d trees. The portable form, which is also that of ONNX, compares a
few targets at a time with all sources of their graphs.
"""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from keras_gdl.graph.neighbours import MAX_EDGES, MOST_SLACK
from keras_gdl.ops import segments, tensors
from keras_gdl.ops.chunks import CHUNK_SIZE, divide_up, in_chunks
from keras_gdl.ops.geometry.largest import largest
from keras_gdl.ops.geometry.points import Points, closeness
from keras_gdl.ops.geometry.rounding import Rounding
from keras_gdl.ops.operation import Kernel, operation
from keras_gdl.ops.tensors import Size, size_of

# The kernel has both too. The first is for `nearest_sources`.
MAX_TABLE_WIDTH = 256
# So many edges for each target are allowed even beyond `MAX_EDGES`.
_ALWAYS_ALLOWED = 64

# For some targets: minus the squared distances, and the sources that they are to.
Scores = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor | None]]


def within_radius(radius: float | None) -> tuple[float, int]:
    """`squared_radius` and `radius_bits`: an ONNX attribute holds no double."""
    square = math.inf if radius is None else radius * radius
    bits = int(np.float64(radius or 0).view(np.int64))
    return square if square < 1e38 else math.inf, bits


@operation("NearestEdges", Kernel.ALWAYS)
def nearest_edges(
    positions: tf.Tensor,
    graph_ids: tf.Tensor | None,
    targets: tf.Tensor | None,
    target_ids: tf.Tensor | None,
    k: int,
    squared_radius: float,
    radius_bits: int,
) -> tf.Tensor:
    radius = float(np.int64(radius_bits).view(np.float64)) or None
    points = Points(positions, graph_ids, targets, target_ids).checked()
    has_targets = targets is not None
    count = tf.cast(size_of(points.positions), tf.int64)
    slack = 2 * MOST_SLACK * math.sqrt(points.positions.shape[1])
    reach = math.inf if radius is None else radius * (1.001 + slack)
    # Without targets, a point finds itself too, unless enough others share its place.
    width = tf.clip_by_value(count, 1, k + (not has_targets))
    if k > _ALWAYS_ALLOWED:
        width = _needed_width(points, width, reach)
    table = _table(points, width, reach)
    is_edge = table < count
    if not has_targets:
        is_edge &= tf.not_equal(table, tf.range(count, dtype=tf.int64)[:, None])
        is_edge &= tf.cumsum(tf.cast(is_edge, tf.int64), axis=1) <= k
    places = segments.indices_where(tf.reshape(is_edge, [-1]))
    sources = tf.gather(tf.reshape(table, [-1]), places)
    edges = tf.stack([sources, tf.truncatediv(places, width)], axis=1)
    return edges if radius is None else _within(points, edges, radius)


@operation("NearestSources", Kernel.ALWAYS)
def nearest_sources(
    positions: tf.Tensor,
    graph_ids: tf.Tensor | None,
    targets: tf.Tensor | None,
    target_ids: tf.Tensor | None,
    k: int,
) -> tf.Tensor:
    """`[M, k]`, for points with targets. The number of sources stands for none."""
    points = Points(positions, graph_ids, targets, target_ids).checked()
    return _table(points, k, math.inf)


def _within(points: Points, edges: tf.Tensor, radius: float) -> tf.Tensor:
    """The edges that `graph.neighbours.Ball` holds."""
    most = tf.constant(MOST_SLACK * radius, tf.float64)
    sides = [points[:2], points[:2] if points.targets is None else points[2:]]
    ends = []
    for (positions, ids), rows in zip(sides, tf.unstack(edges, axis=1), strict=True):
        exact, rounding = tf.cast(positions, tf.float64), Rounding.of(positions, ids)
        values = exact, rounding.slack(exact, most), rounding.errors
        ends.append([tf.gather(x, rows) for x in values])
    (a, a_slack, a_error), (b, b_slack, b_error) = ends
    gaps = tf.abs(a - b) - a_slack - b_slack
    margins = 8 * tf.where(a_error > b_error, a_error, b_error)
    margins = tf.where(margins > 1e-12, margins, tf.constant(1e-12, tf.float64))
    gaps = tf.where(gaps > 0, gaps, tf.zeros_like(gaps)) / (radius * (1 + margins))
    is_outside = tf.reduce_sum(gaps * gaps, 1) > 1
    return tf.gather(edges, segments.indices_where(~is_outside))


def _needed_width(points: Points, width: tf.Tensor, reach: float) -> tf.Tensor:
    """The most sources that a target finds. It stops at a table that is too large."""
    scores_of, rows, row_size = _scores(points, 1)
    least, most = _least(points, reach), tf.maximum(_ALWAYS_ALLOWED * rows, MAX_EDGES)
    height = divide_up(CHUNK_SIZE, row_size)

    def measure(first: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        chunk = tf.range(first, tf.minimum(first + height, rows), dtype=tf.int64)
        counts = tf.reduce_sum(tf.cast(scores_of(chunk)[0] >= least, tf.int64), 1)
        return first + height, tf.maximum(
            found, tf.minimum(tf.reduce_max(counts), width)
        )

    def goes_on(first: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
        return (first < rows) & (found < width) & ~((found - 1) * rows > most)

    start = tf.zeros([], tf.int64), tf.ones([], tf.int64)
    found = tf.while_loop(goes_on, measure, start)[1]
    return tensors.require(
        ~((found - 1) * rows > most),
        found,
        "The search would find more edges than the limit, {}. Lower `k` or `radius`.",
        lambda: [most],
    )


def _table(points: Points, width: Size, reach: float) -> tf.Tensor:
    """Each target's row of nearest sources, filled up with the number of sources."""
    count, width = (
        tf.cast(size_of(points.positions), tf.int64),
        tf.cast(width, tf.int64),
    )
    scores_of, rows, row_size = _scores(points, width + 1)

    def search(chunk: tf.Tensor) -> tf.Tensor:
        scores, near = scores_of(chunk)
        best, found = largest(scores, width)
        found = found if near is None else tf.gather(near, found)
        return tf.where(best >= _least(points, reach), found, count)

    table = in_chunks(search, tf.maximum(rows, 1), row_size, tf.int64)
    return tf.reshape(table[:rows], [rows, width])


def _scores(points: Points, spare: Size) -> tuple[Scores, tf.Tensor, tf.Tensor]:
    """With the number of targets, and the most scores that one of them has."""
    sources, ids, targets, target_ids = points
    if targets is None:
        targets, target_ids = sources, ids
    count, rows = (tf.cast(size_of(x), tf.int64) for x in (sources, targets))
    # `spare` sources at infinity fill any row, and one more target keeps a loop from
    # being empty.
    far = tf.constant(math.inf, sources.dtype)
    columns = [_padded(x, spare, far) for x in tf.unstack(sources, axis=1)]
    target_columns = [_padded(x, 1, 0) for x in tf.unstack(targets, axis=1)]
    if ids is not None:
        ids, target_ids = _padded(ids, spare, -1), _padded(target_ids, 1, 0)

    def scores_of(chunk: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        places = [tf.expand_dims(tf.gather(x, chunk), 1) for x in target_columns]
        if ids is None:
            return closeness(places, columns), None
        graphs = tf.expand_dims(tf.gather(target_ids, chunk), 1)
        is_between = (ids >= tf.reduce_min(graphs)) & (ids <= tf.reduce_max(graphs))
        near = segments.indices_where(is_between | (ids < 0))
        scores = closeness(places, [tf.gather(x, near) for x in columns])
        return tf.where(tf.equal(graphs, tf.gather(ids, near)), scores, -far), near

    return scores_of, rows, count + spare


def _least(points: Points, reach: float) -> float:
    """The lowest score that counts. A GPU's `TopK` fills up with the type's lowest."""
    return -min(reach * reach, float(points.positions.dtype.max) / 2)


def _padded(vector: tf.Tensor, count: Size, value: float | tf.Tensor) -> tf.Tensor:
    return tf.concat([vector, tf.fill([count], tf.cast(value, vector.dtype))], 0)
