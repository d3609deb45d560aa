"""The TU collection of Morris et al. (2020): sets of small graphs, as text tables."""

import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_gdl.datasets.download import data_folder, whole_folder
from keras_gdl.datasets.tables import read_table
from keras_gdl.files.contents import integers
from keras_gdl.graph.columns import narrowed
from keras_gdl.graph.graph import Graph

_URL = "https://www.chrsmrrs.com/graphkerneldatasets/"
_TEMPORAL = (
    "Temporal sets, whose nodes have a varying number of labels, aren't supported."
)


class TU(NamedTuple):
    graphs: list[Graph]
    labels: np.ndarray


def load_tu(name: str, folder: str | os.PathLike[str] | None = None) -> TU:
    """Loads a data set in the TU format.

    Args:
        name: Such as `"MUTAG"`, as the files' names begin.
        folder: Where `{name}_A.txt` and the other files are. Defaults to `tu/{name}`
            under `KERAS_GDL_DATA`. It is downloaded if it doesn't exist. Temporal sets
            aren't supported.

    Returns:
        A named tuple of `graphs` and `labels`. A node's features are its attributes,
        then each of its labels, one-hot. The edges' `edge_labels` and `edge_attributes`
        are in `edge_data`. `labels` are the classes, renumbered from 0 in ascending
        order, or for a regression the graphs' attributes.
    """
    root = data_folder("tu") / name if folder is None else Path(folder)
    whole_folder(f"{_URL}{name}.zip", name, root)

    def table(part: str, rows: int | None = None) -> Any:
        """With `rows`, the table is optional."""
        path = root / f"{name}_{part}.txt"
        if rows is not None and not path.exists():
            return None
        values = read_table(path, float, ",", _TEMPORAL if "node" in part else "")
        if "attributes" in part:
            values = narrowed(str(path), values, np.dtype("float32"))
        else:
            try:
                values = integers("an index or a label", values)
            except ValueError as error:
                raise ValueError(f"Can't read {path}: {error}.") from None
        if rows not in (None, len(values)):
            raise ValueError(f"{path} has {len(values):,} rows instead of {rows:,}.")
        return values

    graph_ids, edges = table("graph_indicator")[:, 0] - 1, table("A") - 1
    edges = edges if edges.size else edges.reshape(0, 2)
    _check(graph_ids, edges, root / name)
    count = int(graph_ids[-1]) + 1
    labels = table("graph_labels", count)
    if labels is not None:
        labels = np.stack([_numbered(column) for column in labels.T], axis=1)
    elif (labels := table("graph_attributes", count)) is None:
        raise FileNotFoundError(f"{root / name}_graph_labels.txt is missing.")

    attributes, kinds = (
        table(f"node_{part}", len(graph_ids)) for part in ("attributes", "labels")
    )
    columns = [] if attributes is None else [attributes]
    columns += [] if kinds is None else [_one_hot(column) for column in kinds.T]
    parts = ("edge_labels", "edge_attributes")
    edge_data = {p: rows for p in parts if (rows := table(p, len(edges))) is not None}
    if not edge_data:  # Else their rows have confirmed the count.
        _warn_if_cut(graph_ids, edges, root / f"{name}_A.txt")
    nodes = np.hstack(columns) if columns else None
    graphs = _split(graph_ids, edges, nodes, edge_data)
    return TU(graphs, labels[:, 0] if labels.shape[1] == 1 else labels)


def _check(graph_ids: np.ndarray, edges: np.ndarray, stem: Path) -> None:
    if not len(graph_ids) or graph_ids[0] < 0 or (np.diff(graph_ids) < 0).any():
        raise ValueError(f"{stem}_graph_indicator.txt must ascend from 1.")
    if edges.shape[1] != 2:
        raise ValueError(f"{stem}_A.txt must have 2 columns, not {edges.shape[1]}.")
    is_bad = ((edges < 0) | (edges >= len(graph_ids))).any(axis=1)
    is_bad |= np.diff(graph_ids.take(edges, mode="clip"))[:, 0] != 0
    if is_bad.any():
        row = is_bad.argmax()
        raise ValueError(
            f"Row {row + 1} of {stem}_A.txt, {(edges[row] + 1).tolist()}, doesn't link "
            f"two of the {len(graph_ids):,} nodes within one graph."
        )


def _warn_if_cut(graph_ids: np.ndarray, edges: np.ndarray, path: Path) -> None:
    """No file counts the edges. But a cut leaves the last graphs unlike the others."""
    sizes, owners = np.bincount(graph_ids), graph_ids[edges[:, 0]]
    last = owners.max(initial=-1)
    is_bare = (sizes > 1) & (np.bincount(owners, minlength=len(sizes)) == 0)
    keys, reversed_keys = (e @ [len(graph_ids), 1] for e in (edges, edges[:, ::-1]))
    one_way = owners[~np.isin(reversed_keys, keys)]
    if (bare := is_bare[last + 1 :].sum()) > is_bare[: last + 1].sum():
        sign = f"the last {bare} of the graphs with several nodes have no edges"
    elif len(one_way) and one_way.min() == owners[-1] > owners.min():
        sign = "only the last graph has edges without their reverses"
    else:
        return
    warnings.warn(f"{path} may be cut short: {sign}.", stacklevel=3)


def _split(
    graph_ids: np.ndarray,
    edges: np.ndarray,
    nodes: np.ndarray | None,
    edge_data: dict[str, np.ndarray],
) -> list[Graph]:
    numbers = np.arange(graph_ids[-1] + 2)
    starts = np.searchsorted(graph_ids, numbers)
    owners = graph_ids[edges[:, 0]]
    order = np.argsort(owners, kind="stable")
    edge_rows = np.split(order, np.searchsorted(owners[order], numbers[1:-1]))
    return [
        Graph(
            edges[rows] - start,
            None if nodes is None else nodes[start:end],
            num_nodes=end - start,
            edge_data={name: values[rows] for name, values in edge_data.items()},
        )
        for start, end, rows in zip(starts[:-1], starts[1:], edge_rows, strict=True)
    ]


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _one_hot(values: np.ndarray) -> np.ndarray:
    return (values[:, None] == np.unique(values)).astype(np.float32)
