"""Pseudo-coordinates that no rigid motion changes."""

import tensorflow as tf

from keras_gdl.ops import segments, tensors, tracing
from keras_gdl.ops.geometry.coordinates import Geometry, distance, length, turns
from keras_gdl.ops.geometry.frames import cross


@tracing.replaceable
def point_pair(
    positions: tf.Tensor,
    normals: tf.Tensor,
    edges: tf.Tensor,
    graph_ids: tf.Tensor | None,
    scale: str | float,
) -> tf.Tensor:
    """In the type of `normals`. Positions may be wider."""
    geometry = Geometry(tensors.size_of(positions), edges, graph_ids)
    normals = tensors.check_rows("normals", normals, geometry.num_nodes, "node")
    normals = _near_unit(normals)
    offsets = tf.cast(geometry.offsets(positions), normals.dtype)
    own, other = (
        segments.gather(normals, ends) for ends in (geometry.targets, geometry.sources)
    )
    along = _near_unit(offsets)
    angles = [_angle(own, along), _angle(other, along), _angle(own, other)]
    return tf.concat([distance(offsets, geometry, scale), tf.stack(angles, 1)], 1)


def _near_unit(vectors: tf.Tensor) -> tf.Tensor:
    """The angles square products of two lengths, which would soon leave float32."""
    sizes = tf.stop_gradient(tf.reduce_max(tf.abs(vectors), axis=1, keepdims=True))
    return vectors / tf.where(tf.equal(sizes, 0), tf.ones_like(sizes), sizes)


def _angle(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """As a share of π. An arc cosine would lose half the digits near 0 and π."""
    return 2 * turns(length(cross(a, b)), tf.reduce_sum(a * b, 1))
