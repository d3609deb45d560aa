"""The edges of a mesh, in the order of `keras_gdl.graph.mesh`."""

import tensorflow as tf

from keras_gdl.ops import segments, tensors, tracing
from keras_gdl.ops.tensors import MAX_COUNT


@tracing.replaceable
def mesh_edges(faces: tf.Tensor) -> tf.Tensor:
    is_outside = (faces < 0) | (faces >= MAX_COUNT)

    def describe() -> list[tf.Tensor]:
        place = tf.where(is_outside)[0]
        return [place[0], tf.gather_nd(faces, place)]

    message = f"Row {{}} of `faces` has {{}}, outside the valid range [0, {MAX_COUNT})."
    checked = tensors.require(~tf.reduce_any(is_outside), faces, message, describe)
    corners = tf.unstack(checked, axis=1)
    a, b = tf.concat(corners, 0), tf.concat([*corners[1:], corners[0]], 0)
    links = segments.indices_where(tf.not_equal(a, b))
    a, b = tf.gather(a, links), tf.gather(b, links)
    keys, _ = segments.distinct(tf.concat([a * MAX_COUNT + b, b * MAX_COUNT + a], 0))
    return tf.stack([keys % MAX_COUNT, keys // MAX_COUNT], axis=1)
