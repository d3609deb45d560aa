"""The citation graphs of Sen et al. (2008), in the format of the LINQS group."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_gdl.datasets.download import data_folder, whole_folder
from keras_gdl.datasets.tables import read_table
from keras_gdl.graph.graph import Graph
from keras_gdl.graph.mesh import symmetrized

_URL = "https://linqs-data.soe.ucsc.edu/public/lbc/"


class Linqs(NamedTuple):
    graph: Graph
    labels: np.ndarray
    classes: list[str]
    ids: list[str]


def load_linqs(
    name: str = "cora", folder: str | os.PathLike[str] | None = None
) -> Linqs:
    """Loads a graph from `{name}.content` and `{name}.cites`, which may be gzipped.

    A row of the first is a paper's id, its features and its class. A row of the second
    is two ids.

    Args:
        name: Such as `"cora"` or `"citeseer"`.
        folder: Where the files are. Defaults to `{name}-linqs` under `KERAS_GDL_DATA`.
            It is downloaded if it doesn't exist.

    Returns:
        A named tuple of `graph`, `labels`, the sorted names of the `classes`, and the
        papers' `ids`, in the file's order. Each citation is one edge in each direction,
        and there are no loops. Citations of unknown papers are dropped with a warning.
    """
    root = data_folder(f"{name}-linqs") if folder is None else Path(folder)
    whole_folder(f"{_URL}{name}.tgz", name, root)
    content, cites = (_find(root / f"{name}.{part}") for part in ("content", "cites"))

    papers = read_table(content, object, None)
    ids = papers[:, 0].tolist()
    numbers = {paper: number for number, paper in enumerate(ids)}
    if papers.shape[1] < 3 or len(numbers) < len(ids):
        raise ValueError(f"Each row of {content} needs a new id, features and a class.")
    try:
        nodes = papers[:, 1:-1].astype(np.float32)
    except ValueError as error:
        raise ValueError(f"Can't read {content}: {error}") from error
    classes, labels = np.unique(papers[:, -1], return_inverse=True)

    pairs = read_table(cites, object, None)
    if pairs.size and pairs.shape[1] != 2:
        raise ValueError(f"{cites} must have 2 columns, not {pairs.shape[1]}.")
    links = np.array([numbers.get(p, -1) for p in pairs.flat], np.int64).reshape(-1, 2)
    is_known = (links >= 0).all(axis=1)
    if not is_known.all():
        warnings.warn(
            f"{(~is_known).sum()} citations in {cites} name papers that {content.name} "
            "lacks. They are dropped.",
            stacklevel=2,
        )
    # The published sets hold only papers that cite or are cited.
    if unlinked := len(ids) - len(np.unique(links[links >= 0])):
        warnings.warn(
            f"{cites} may be cut short: it never names {unlinked} of the {len(ids)} "
            "papers.",
            stacklevel=2,
        )
    edges = symmetrized(links[is_known & (links[:, 0] != links[:, 1])], len(ids))
    return Linqs(Graph(edges, nodes), labels, classes.tolist(), ids)


def _find(path: Path) -> Path:
    gzipped = path.with_name(f"{path.name}.gz")
    return gzipped if gzipped.exists() and not path.exists() else path
