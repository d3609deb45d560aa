from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_index_type
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops.geometry.mesh import mesh_edges


@register
class MeshEdges(GraphLayer):
    """The sides of a mesh's faces, once in each direction.

    They are the edges of `Graph.from_mesh`, in the same order. With this layer, a
    deployed model takes vertices and faces. `GraphDataset(faces=True)` supplies them.

    Call arguments:
        faces: `[F, corners]` vertices of each polygon.

    Returns:
        `[E, 2]` rows of `(source, target)`, ordered by target and then by source.

    Example:

    >>> gdl.layers.MeshEdges()(np.array([[0, 1, 2]])).numpy().tolist()
    [[1, 0], [2, 0], [0, 1], [2, 1], [0, 2], [1, 2]]
    """

    def call(self, faces: Any) -> tf.Tensor:
        faces = tf.convert_to_tensor(faces)
        check_index_type("faces", faces.dtype.name)
        if faces.shape.rank != 2 or (faces.shape[1] or 0) < 3:
            raise ValueError(
                "`faces` must have shape [num_faces, corners], with at least 3 "
                f"corners. Received: shape {faces.shape}."
            )
        return mesh_edges(tf.cast(faces, tf.int64))
