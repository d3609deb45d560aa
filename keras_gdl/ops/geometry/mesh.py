"""What follows from a mesh's faces."""

from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_index_type
from keras_gdl.ops import placement, segments, tensors, tracing
from keras_gdl.ops.geometry.coordinates import length
from keras_gdl.ops.geometry.frames import cross
from keras_gdl.ops.tensors import MAX_COUNT, Size, size_of


def as_faces(faces: Any) -> tf.Tensor:
    faces = tf.convert_to_tensor(faces)
    check_index_type("faces", faces.dtype.name)
    if faces.shape.rank != 2 or (faces.shape[1] or 0) < 3:
        raise ValueError(
            "`faces` must have shape [num_faces, corners], with at least 3 corners. "
            f"Received: shape {faces.shape}."
        )
    return tf.cast(faces, tf.int64)


@tracing.replaceable
def mesh_edges(faces: tf.Tensor) -> tf.Tensor:
    """In the order of `keras_gdl.graph.mesh`."""
    corners = _corners(faces, MAX_COUNT)
    a, b = tf.concat(corners, 0), tf.concat([*corners[1:], corners[0]], 0)
    links = segments.indices_where(tf.not_equal(a, b))
    a, b = tf.gather(a, links), tf.gather(b, links)
    keys, _ = segments.distinct(tf.concat([a * MAX_COUNT + b, b * MAX_COUNT + a], 0))
    return tf.stack([keys % MAX_COUNT, keys // MAX_COUNT], axis=1)


def vertex_normals(
    positions: tf.Tensor, faces: tf.Tensor, dtype: tf.DType
) -> tf.Tensor:
    count = size_of(positions)
    corners, exact = _corners(faces, count), tf.cast(positions, tf.float64)
    a, b, c = (segments.gather(exact, rows) for rows in corners)
    areas = tf.unstack(cross(b - a, c - a), axis=1)
    # In an ONNX file, a sum of single numbers needs no sorting.
    sums = [sum(segments.segment_sum(x, n, count) for n in corners) for x in areas]
    lengths = length(normals := tf.stack(sums, 1))[:, None]
    return tf.cast(normals / tf.where(lengths > 0, lengths, 1 + lengths), dtype)


def _corners(faces: tf.Tensor, count: Size) -> list[tf.Tensor]:
    is_outside = (faces < 0) | (faces >= count)

    def describe() -> list[Size]:
        place = tf.where(is_outside)[0]
        return [place[0], tf.gather_nd(faces, place), count]

    message = "Row {} of `faces` has {}, outside the valid range [0, {})."
    checked = tensors.require(~tf.reduce_any(is_outside), faces, message, describe)
    return placement.columns(checked)
