from typing import Any

import tensorflow as tf

from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import precision, tensors
from keras_gdl.ops.geometry.mesh import as_faces, vertex_normals


@register
class VertexNormals(GraphLayer):
    """Unit normals of a mesh's vertices: the sum of their faces', weighted by area.

    They point to the side from which a face's corners run counter-clockwise. A vertex
    without faces gets zeros.

    Call arguments:
        positions: `[N, 3]` coordinates.
        faces: `[F, 3]` vertices of each triangle.

    Returns:
        `[N, 3]` directions.

    Example:

    >>> positions = np.array([[0.0, 0.0, 0.0], [2.0, 0.0, 0.0], [0.0, 2.0, 0.0]])
    >>> gdl.layers.VertexNormals()(positions, np.array([[0, 1, 2]])).numpy()[0]
    array([0., 0., 1.], dtype=float32)
    """

    def call(self, positions: Any, faces: Any) -> tf.Tensor:
        positions = precision.exact_positions("positions", positions)
        positions = tensors.as_positions(positions, self.wide_dtype, 3)
        faces = as_faces(faces)
        if faces.shape[1] != 3:
            raise ValueError(
                f"`faces` must be triangles. Received: shape {faces.shape}."
            )
        normals = vertex_normals(positions, faces, self.wide_dtype)
        return tf.ensure_shape(normals, positions.shape)
