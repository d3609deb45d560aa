"""Pseudo-coordinates from positions and degrees."""

import math
from typing import Any

import tensorflow as tf

from keras_gdl.ops import placement, segments, tensors, tracing
from keras_gdl.ops.geometry.points import Points
from keras_gdl.ops.operation import Kernel, operation


@operation("EdgeCoordinates")
def edge_coordinates(
    positions: tf.Tensor,
    edges: tf.Tensor,
    graph_ids: tf.Tensor | None,
    kind: str,
    scale: str,
    divisor: float,
    flip: int,
    dtype: tf.DType,
) -> tf.Tensor:
    """`divisor` is for the scale "fixed". Positions may be wider than `dtype`."""
    geometry = Geometry(tensors.size_of(positions), edges, graph_ids)
    offsets = tf.cast(geometry.offsets(positions), dtype)
    convert = {f.__name__: f for f in (cartesian, distance, polar, spherical)}
    return convert[kind](
        -offsets if flip else offsets, geometry, divisor if scale == "fixed" else scale
    )


@tracing.replaceable
def as_one_graph(
    points: Points, edges: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
    """The positions, edges and graph ids of the sources followed by the targets."""
    sources, _, targets, target_ids = points
    count, rows = (tf.cast(tensors.size_of(x), tf.int64) for x in (sources, targets))
    edges = tensors.check_edges(edges, count, rows) + tf.stack([0 * count, count])
    ids = None
    if target_ids is not None:
        # An edge counts for its target's graph, so the sources' graphs don't matter.
        target_ids = tensors.as_graph_ids(target_ids, rows, "target_ids")
        ids = tf.concat([tf.zeros([count], tf.int64), target_ids], 0)
    return tf.concat([sources, targets], 0), edges, ids


@tensors.in_one_wait
def _checked(nodes: tensors.Size, edges: Any, graph_ids: Any) -> list[tf.Tensor | None]:
    edges = tensors.check_edges(tensors.as_edges(edges), nodes, nodes)
    return [
        *placement.columns(edges),
        None if graph_ids is None else tensors.as_graph_ids(graph_ids, nodes),
    ]


class Geometry:
    """A batch's checked edges, and the largest of a value among them."""

    def __init__(self, nodes: tensors.Size, edges: Any, graph_ids: Any) -> None:
        self.num_nodes = nodes
        self.sources, self.targets, self.graph_ids = _checked(nodes, edges, graph_ids)

    def offsets(self, positions: tf.Tensor) -> tf.Tensor:
        """`positions[source] - positions[target]` for each edge."""
        return segments.gather(positions, self.sources) - segments.gather(
            positions, self.targets
        )

    def divisors(
        self, extents: tf.Tensor, scale: str | float, columns: int = 1
    ) -> tf.Tensor:
        """A positive scalar, or `[E, columns]`, to divide the `[E]` extents by.

        The columns are equal. onnxruntime is slow to broadcast along a short last axis.
        """
        if not isinstance(scale, str):
            return tf.constant(scale, extents.dtype)
        largest = segments.segment_max(extents, self.targets, self.num_nodes)
        if scale == "graph":
            largest = self.largest_in_graph(largest)
        largest = tf.where(tf.equal(largest, 0), tf.ones_like(largest), largest)
        return segments.gather(tf.stack([largest] * columns, 1), self.targets)

    def largest_in_graph(self, values: tf.Tensor) -> tf.Tensor:
        """For each node, the largest of its graph's `[N]` values."""
        if self.graph_ids is None:
            ids, count = tf.zeros_like(values, tf.int64), 1
        elif placement.has_gpu():
            # Spare rows cost less than a wait for the true number.
            ids, count = self.graph_ids, tensors.most_graphs(self.num_nodes)
        else:
            ids, count = self.graph_ids, segments.count_segments(self.graph_ids)
        return segments.gather(segments.segment_max(values, ids, count), ids)


def cartesian(offsets: tf.Tensor, geometry: Geometry, scale: str | float) -> tf.Tensor:
    extents = tf.reduce_max(tf.abs(offsets), axis=1)
    divisors = geometry.divisors(extents, scale, offsets.shape[1] or 1)
    return offsets / (2 * divisors) + 0.5


def distance(offsets: tf.Tensor, geometry: Geometry, scale: str | float) -> tf.Tensor:
    lengths = length(offsets)
    return lengths[:, None] / geometry.divisors(lengths, scale)


def polar(offsets: tf.Tensor, geometry: Geometry, scale: str | float) -> tf.Tensor:
    x, y = tf.unstack(offsets, axis=1)
    return tf.concat([distance(offsets, geometry, scale), turns(y, x)[:, None]], 1)


def spherical(offsets: tf.Tensor, geometry: Geometry, scale: str | float) -> tf.Tensor:
    x, y, z = tf.unstack(offsets, axis=1)
    # This is acos(z / length) / π, without its infinite slope at the poles.
    inclination = 2 * turns(length(offsets[:, :2]), z)
    angles = tf.stack([turns(y, x), inclination], axis=1)
    return tf.concat([distance(offsets, geometry, scale), angles], 1)


@operation("DegreeCoordinates", Kernel.NEVER)
def degree(
    num_nodes: tensors.Size,
    edges: tf.Tensor,
    graph_ids: tf.Tensor | None,
    of: str,
    dtype: tf.DType,
) -> tf.Tensor:
    geometry = Geometry(num_nodes, edges, graph_ids)
    degrees = segments.segment_sizes(geometry.targets, geometry.num_nodes, dtype)
    shares = degrees / tf.maximum(geometry.largest_in_graph(degrees), 1)
    ends = geometry.sources if of == "source" else geometry.targets
    return segments.gather(shares, ends)[:, None]


@tracing.replaceable
def arctan(ratios: tf.Tensor) -> tf.Tensor:
    """Of values in [-1, 1]."""
    return tf.atan(ratios)


@tracing.onnx_form_of(arctan)
def _arctan_in_onnx(ratios: tf.Tensor) -> tf.Tensor:
    """onnxruntime's Atan has no kernel for a GPU, and none for float64."""
    # Each step halves the angle. The tangent is then below 0.2, where so few terms of
    # the series reach the type's precision.
    for _ in range(2):
        ratios /= 1 + tf.sqrt(1 + ratios * ratios)
    terms = 11 if ratios.dtype == tf.float64 else 5
    squares, series = ratios * ratios, 4 / (2 * terms - 1)
    for power in range(2 * terms - 3, 0, -2):
        series = 4 / power - squares * series
    return ratios * series


def length(offsets: tf.Tensor) -> tf.Tensor:
    """The rows' Euclidean norms, with a zero gradient at zero."""
    squares = tf.reduce_sum(tf.square(offsets), axis=1)
    is_zero = tf.equal(squares, 0)
    roots = tf.sqrt(tf.where(is_zero, tf.ones_like(squares), squares))
    return tf.where(is_zero, tf.zeros_like(roots), roots)


def turns(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """The angle of (x, y) as a share of the full circle, and 0 at the origin.

    Written with atan of a ratio in [-1, 1], whose slope is finite.
    """
    is_steep = tf.abs(y) > tf.abs(x)
    run = tf.where(is_steep, y, x)
    ratio = tf.where(is_steep, -x, y) / tf.where(
        tf.equal(run, 0), tf.ones_like(run), run
    )
    quarters = tf.cast(is_steep, x.dtype) + 2 * tf.cast(run < 0, x.dtype)
    shares = arctan(ratio) / (2 * math.pi) + quarters / 4
    return shares + tf.cast(shares < 0, x.dtype)
