from typing import Any

import tensorflow as tf

from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops.geometry.mesh import as_faces, mesh_edges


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
        return mesh_edges(as_faces(faces))
