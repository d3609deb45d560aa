"""What the transforms that apply one matrix to a whole graph share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gdl.arguments import check_finite, per_axis
from keras_gdl.graph.arrays import float_type_of
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import BaseTransform, centroid

_GROUPS = ("node_data", "edge_data", "graph_data")


class LinearTransform(BaseTransform):
    def __init__(
        self, vectors: str | Sequence[str], about: float | Sequence[float] | None
    ) -> None:
        self.vectors = (vectors,) if isinstance(vectors, str) else tuple(vectors)
        for value in () if about is None else np.ravel(about).tolist():
            check_finite("about", value)
        self.about = about

    def _mapped(self, graph: Graph, matrix: np.ndarray) -> Graph:
        """Each point and vector becomes `matrix @` itself."""
        positions = self._positions_of(graph)
        fixed = centroid(positions)
        if self.about is not None:
            fixed[:] = per_axis("about", self.about, len(matrix), "`positions`")
        # An axis that the matrix leaves alone keeps its very values.
        moved = positions + (positions - fixed) @ (matrix.T - np.eye(len(matrix)))
        fields: dict[str, Any] = {name: dict(getattr(graph, name)) for name in _GROUPS}
        owners = {name: fields[group] for group in _GROUPS for name in fields[group]}
        for name in {*self.vectors, *owners.keys() & {"normals"}}:
            if name == "nodes":
                fields[name] = _turned(name, graph.nodes, matrix)
            elif name in owners:
                owners[name][name] = _turned(name, owners[name][name], matrix)
            else:
                raise ValueError(
                    f"`vectors` must name arrays of the graph. Received: {name!r}. "
                    f"Choose from {['nodes', *owners]}."
                )
        if graph.faces is not None and np.linalg.det(matrix) < 0:
            fields["faces"] = graph.faces[:, ::-1]
        return graph.replace(positions=moved.astype(positions.dtype), **fields)


def _turned(name: str, vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if name == "normals":
        return stretched_normals(vectors, matrix)
    _check_axis(name, vectors, len(matrix))
    return (vectors @ matrix.T).astype(float_type_of(vectors))


def _check_axis(name: str, vectors: np.ndarray, size: int) -> None:
    if vectors.shape[-1:] != (size,):
        raise ValueError(
            f"To turn with the positions, `{name}` must have a last axis of {size}. "
            f"Received: shape {vectors.shape}."
        )


def stretched_normals(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """They stay perpendicular, and as long as they were. Each row may have a matrix."""
    _check_axis("normals", vectors, matrix.shape[-1])
    pattern = "...i,ij->...j" if matrix.ndim == 2 else "n...i,nij->n...j"
    turned = np.einsum(pattern, vectors, np.linalg.inv(matrix))
    old, new = (np.linalg.norm(x, axis=-1, keepdims=True) for x in (vectors, turned))
    return (turned * old / np.where(new > 0, new, 1)).astype(float_type_of(vectors))
