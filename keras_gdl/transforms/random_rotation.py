from collections.abc import Sequence

import numpy as np

from keras_gdl.arguments import check_integer, check_positive
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.linear import LinearTransform


class RandomRotation(LinearTransform):
    """Turns a graph in the plane or in space, with its `normals`.

    Args:
        axis: The axis to turn about, such as 2 for a scan whose z points up. By
            default, all rotations are equally likely.
        degrees: The largest angle, either way. Below 180 and without an `axis`, the
            axis is random and the angle uniform.
        vectors: Further arrays that turn: keys of the graph's data, or `"nodes"`.
        about: The point that stays in place. Defaults to the centroid, so that a scan
            in map coordinates stays where it is.

    Example:

    >>> pole = gdl.Graph([], positions=[[0, 0, 0], [3, 0, 4]])
    >>> turned = gdl.transforms.RandomRotation(axis=2)(pole, np.random.default_rng(0))
    >>> turned.positions[:, 2].tolist()
    [0.0, 4.0]
    """

    def __init__(
        self,
        axis: int | None = None,
        degrees: float = 180,
        vectors: str | Sequence[str] = (),
        about: float | Sequence[float] | None = None,
    ) -> None:
        self.axis = None if axis is None else check_integer("axis", axis, 0, 2)
        self.degrees = min(check_positive("degrees", degrees), 180)
        super().__init__(vectors, about)

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        from scipy.spatial.transform import Rotation

        dimensions = self._positions_of(graph).shape[1]
        if dimensions != 3 and (dimensions != 2 or self.axis not in (None, 2)):
            raise ValueError(
                "RandomRotation needs `positions` with 3 columns, or with 2 and an "
                f"`axis` of None or 2. Received: {dimensions} columns, and "
                f"axis={self.axis}."
            )
        axis = 2 if dimensions == 2 else self.axis
        if axis is None and self.degrees == 180:
            rotation = Rotation.from_quat(rng.normal(size=4))
        else:
            direction = rng.normal(size=3) if axis is None else np.eye(3)[axis]
            angle = np.radians(rng.uniform(-self.degrees, self.degrees))
            rotation = Rotation.from_rotvec(
                angle * direction / np.linalg.norm(direction)
            )
        matrix = rotation.as_matrix()
        if axis is not None:
            matrix[axis, axis] = 1
        return self._mapped(graph, matrix[:dimensions, :dimensions])
