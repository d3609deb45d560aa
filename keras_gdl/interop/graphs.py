"""PyTorch Geometric's `Data` as a `Graph`."""

from collections.abc import Mapping
from typing import Any

from keras_gdl.graph import mesh
from keras_gdl.graph.graph import Graph
from keras_gdl.interop.tensors import to_array

_FIELDS = {
    "x": "nodes",
    "pos": "positions",
    "edge_attr": "pseudo",
    "edge_weight": "edge_weights",
    "edge_index": "edges",
    "face": "faces",
}


def graph_from_pyg(data: Any, **fields: Any) -> Graph:
    """Converts one graph. To keep its labels, pass them as in `node_data={"y": y}`.

    `x`, `pos`, `edge_attr` and `edge_weight` become `nodes`, `positions`, `pseudo` and
    `edge_weights`. `edge_index` and `face` are transposed. A mesh without `edge_index`
    gets the edges of its triangles.

    Args:
        data: A `torch_geometric.data.Data`, or a dict with its names.
        **fields: Arguments of `Graph`, which take precedence.

    Example:

    >>> data = {"x": np.ones((3, 8)), "edge_index": np.array([[0, 2], [1, 1]])}
    >>> gdl.interop.graph_from_pyg(data).edges.tolist()
    [[0, 1], [2, 1]]
    """

    def get(name: str) -> Any:
        return (
            data.get(name) if isinstance(data, Mapping) else getattr(data, name, None)
        )

    if get("batch") is not None and to_array(get("batch")).any():
        raise ValueError(
            "`data` holds several graphs. Convert each of `data.to_data_list()`."
        )
    if get("adj_t") is not None and get("edge_index") is None:
        raise ValueError(
            "`data` has `adj_t` but no `edge_index`. Omit `ToSparseTensor`."
        )
    found = {
        new: to_array(get(old)).T if new in ("edges", "faces") else to_array(get(old))
        for old, new in _FIELDS.items()
        if get(old) is not None
    }
    if not found:
        raise TypeError(
            f"`data` must have one of {list(_FIELDS)}. Received: {type(data).__name__}."
        )
    if get("num_nodes") is not None:
        found["num_nodes"] = to_array(get("num_nodes")).item()
    graph = Graph(**{"edges": [], **found, **fields})
    if graph.faces is None or "edges" in {**found, **fields}:
        return graph
    if graph.faces.shape[1] != 3:
        raise ValueError(
            "Without `edge_index`, `face` must hold triangles. Received: "
            f"{graph.faces.shape[1]} corners. Apply `FaceToEdge` first."
        )
    return graph.replace(edges=mesh.edges_of_faces(graph.faces, graph.num_nodes))
