"""The nearest sources of each target, by distance and then by index.

The kernel searches k-d trees. So does the portable form, which is also that of ONNX, in
a few dimensions. In more it compares all pairs.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from keras_gdl.graph.neighbours import MAX_EDGES, MOST_SLACK
from keras_gdl.ops import segments, tensors
from keras_gdl.ops.chunks import divide_up
from keras_gdl.ops.geometry.all_pairs import all_pairs
from keras_gdl.ops.geometry.beam_search import BeamSearch
from keras_gdl.ops.geometry.points import Points
from keras_gdl.ops.geometry.rounding import Rounding
from keras_gdl.ops.operation import Kernel, operation
from keras_gdl.ops.tensors import Size, size_of

# The kernel has both too. The first is for `nearest_sources`.
MAX_TABLE_WIDTH = 256
# So many edges for each target are allowed even beyond `MAX_EDGES`.
_ALWAYS_ALLOWED = 64
# Entries in each of the tables that find out how wide the real one must be.
_TRIAL_SIZE = 2**16
# With more axes, so many boxes lie near a target that a tree saves little.
_MOST_TREE_AXES = 6

# Takes the rows of some targets, and a width. Gives each of them so many of its nearest
# sources, filled up with the number of sources.
Search = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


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
    search, rows = _search(points, reach), _rows(points)
    if k > _ALWAYS_ALLOWED:
        width = _needed_width(search, size_of(rows), width, count)
    table = search(rows, width)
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
    table = _search(points, math.inf)(_rows(points), tf.constant(k, tf.int64))
    rows = positions if targets is None else targets
    return tf.ensure_shape(table, [rows.shape[0], k])


def _search(points: Points, reach: float) -> Search:
    """It finds no source beyond `reach`."""
    if points.positions.shape[1] > _MOST_TREE_AXES:
        return functools.partial(all_pairs, points, reach)
    return BeamSearch(points, reach)


def _rows(points: Points) -> tf.Tensor:
    return tf.range(size_of(points.with_targets().targets), dtype=tf.int64)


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


def _needed_width(
    search: Search, rows: Size, width: tf.Tensor, none: tf.Tensor
) -> tf.Tensor:
    """The most sources that a target finds. It stops at a table that is too large."""
    rows = tf.cast(rows, tf.int64)
    most = tf.maximum(_ALWAYS_ALLOWED * rows, MAX_EDGES)

    def measure(first: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        tried = tf.minimum(tf.maximum(2 * found, _ALWAYS_ALLOWED), width)
        end = tf.minimum(first + divide_up(_TRIAL_SIZE, tried), rows)
        table = search(tf.range(first, end, dtype=tf.int64), tried)
        longest = tf.reduce_max(tf.reduce_sum(tf.cast(table < none, tf.int64), 1))
        # A full row may have been cut short, so those targets are tried again.
        return tf.where(longest < tried, end, first), tf.maximum(found, longest)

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
