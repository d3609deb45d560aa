"""Between `Graph`'s arguments and SciPy's matrices or NetworkX's graphs."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from keras_gdl.graph import arrays

# The attributes of nodes and edges in NetworkX that are arguments of `Graph`.
_NODE_FIELDS = {"features": "nodes", "pos": "positions"}
_EDGE_FIELDS = {"weight": "edge_weights", "pseudo": "pseudo"}


def fields_of_matrix(matrix: Any) -> dict[str, Any]:
    if not sparse.issparse(matrix):
        matrix = arrays.as_numbers("matrix", matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"`matrix` must be square. Received: shape {matrix.shape}.")
    values = matrix.tocoo().data if sparse.issparse(matrix) else matrix
    dtype = arrays.float_type_of(arrays.as_numbers("matrix", values))
    columns = sparse.csc_array(matrix.astype(dtype))
    columns.sum_duplicates()
    columns.eliminate_zeros()
    entries = columns.tocoo()
    return {
        "edges": np.stack([entries.row, entries.col], axis=1),
        "edge_weights": entries.data,
        "num_nodes": matrix.shape[0],
    }


def to_matrix(edges: np.ndarray, weights: np.ndarray | None, count: int) -> Any:
    weights = np.ones(len(edges), np.float32) if weights is None else weights
    return sparse.csr_array((weights, tuple(edges.T)), shape=(count, count))


def fields_of_networkx(graph: Any) -> dict[str, Any]:
    numbers = {node: number for number, node in enumerate(graph)}
    links = list(graph.edges(data=True))
    if not graph.is_directed():
        links += [(b, a, data) for a, b, data in links if a != b]
    edge_rows = [data for _, _, data in links]
    if any("weight" in row for row in edge_rows):
        edge_rows = [{"weight": 1, **row} for row in edge_rows]
    fields: dict[str, Any] = {
        "edges": [(numbers[a], numbers[b]) for a, b, _ in links],
        "num_nodes": len(numbers),
    }
    # A graph may lack edges, or nodes too. In this order that changes no other name.
    taken = set(arrays.RESERVED)
    for level, rows, renamed in [
        ("graph", [{k: v for k, v in graph.graph.items() if k != "name"}], {}),
        ("node", list(graph.nodes.values()), _NODE_FIELDS),
        ("edge", edge_rows, _EDGE_FIELDS),
    ]:
        columns = _numeric_columns(rows, renamed)
        for old, new in renamed.items():
            if old in columns and columns[old].ndim <= (1 if old == "weight" else 2):
                fields[new] = columns.pop(old)
        fields[f"{level}_data"] = {
            name: columns[key][0] if level == "graph" else columns[key]
            for key, name in _input_names(columns, level, taken).items()
        }
    return fields


def to_networkx(fields: Mapping[str, Any]) -> Any:
    import networkx

    def rows(count: int, renamed: dict[str, str], own: Any) -> Iterable[dict[str, Any]]:
        named = {old: fields[new] for old, new in renamed.items()} | own
        present = {name: array for name, array in named.items() if array is not None}
        return ({name: a[row] for name, a in present.items()} for row in range(count))

    edges = fields["edges"]
    has_duplicates = len(np.unique(edges, axis=0)) < len(edges)
    graph = networkx.MultiDiGraph() if has_duplicates else networkx.DiGraph()
    graph.graph.update(fields["graph_data"])
    graph.add_nodes_from(
        enumerate(rows(fields["num_nodes"], _NODE_FIELDS, fields["node_data"]))
    )
    edge_rows = rows(len(edges), _EDGE_FIELDS, fields["edge_data"])
    graph.add_edges_from(
        (*ends, data) for ends, data in zip(edges.tolist(), edge_rows, strict=True)
    )
    return graph


def _numeric_columns(
    rows: list[dict[str, Any]], needed: Iterable[str]
) -> dict[str, np.ndarray]:
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        try:
            columns[name] = arrays.as_numbers("", [row.get(name) for row in rows])
        except ValueError as error:
            # A model would read the default in its place.
            if name in needed:
                raise ValueError(
                    f"The attribute {name!r} must be numbers of one shape throughout. "
                    "Complete it, or give it another name."
                ) from error
            warnings.warn(
                f"The attribute {name!r} is left out, because it isn't numbers of one "
                "shape throughout.",
                stacklevel=4,
            )
    return columns


def _input_names(keys: Iterable[Any], level: str, taken: set[str]) -> dict[Any, str]:
    """An identifier for each key, whatever their order. They are added to `taken`."""

    def needs_change(key: Any) -> bool:
        return not (isinstance(key, str) and key.isidentifier()) or key in taken

    names = dict.fromkeys(keys, "")
    for key in sorted(names, key=lambda key: (needs_change(key), repr(key))):
        name = re.sub(r"(?a)\W", "_", str(key)) if needs_change(key) else key
        while needs_change(name):
            name = f"{level}_{name}"
        names[key] = name
        taken.add(name)
    return names
