"""The citation graphs of Yang, Cohen and Salakhutdinov (2016)."""

import hashlib
import io
import os
import pickle
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from keras_gdl.arguments import check_choice
from keras_gdl.datasets.download import data_folder, downloaded
from keras_gdl.graph.graph import Graph
from keras_gdl.graph.mesh import symmetrized

_URL = "https://github.com/kimiyoung/planetoid/raw/master/data/"
_VALIDATION_NODES = 500

# The files are pickles, which can run code: only these contents are ever loaded.
_SHA256 = {
    "cora": {
        "allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
        "ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
        "tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
        "ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
        "y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
        "graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
        "test.index": (
            "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875"
        ),
    },
    "citeseer": {
        "allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
        "ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
        "tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
        "ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
        "y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
        "graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
        "test.index": (
            "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4"
        ),
    },
}


class Planetoid(NamedTuple):
    graph: Graph
    labels: np.ndarray
    train_mask: np.ndarray
    validation_mask: np.ndarray
    test_mask: np.ndarray


def load_planetoid(
    name: str = "cora", folder: str | os.PathLike[str] | None = None
) -> Planetoid:
    """Loads a citation graph, whose nodes are papers with their words as features.

    Args:
        name: `"cora"` or `"citeseer"`.
        folder: Where the `ind.*` files are. Defaults to `planetoid` under
            `KERAS_GDL_DATA`. Missing files are downloaded.

    Returns:
        A named tuple of `graph`, `labels`, and the public split as `train_mask`,
        `validation_mask` and `test_mask`. Each citation is one edge in each direction,
        and there are no loops. Citeseer's 15 papers without data have zero features,
        label 0, and are in no mask.
    """
    name = check_choice("name", name.lower(), _SHA256)
    root = data_folder("planetoid") if folder is None else Path(folder)
    parts = {part: _read(root, name, part) for part in _SHA256[name]}

    known, tested = parts["allx"].shape[0], parts["test.index"]
    count = tested.max() + 1
    rows = np.concatenate([np.arange(known), tested])
    nodes = np.zeros((count, parts["allx"].shape[1]), np.float32)
    nodes[rows] = np.concatenate([parts["allx"].toarray(), parts["tx"].toarray()])
    labels = np.zeros(count, np.int64)
    labels[rows] = np.concatenate([parts["ally"], parts["ty"]]).argmax(axis=1)
    links = [(i, j) for i, cited in parts["graph"].items() for j in cited if i != j]

    index, trained = np.arange(count), len(parts["y"])
    return Planetoid(
        Graph(symmetrized(np.array(links), count), nodes),
        labels,
        train_mask=index < trained,
        validation_mask=(index >= trained) & (index < trained + _VALIDATION_NODES),
        test_mask=np.isin(index, tested),
    )


def _read(folder: Path, name: str, part: str) -> Any:
    path, sha256 = folder / f"ind.{name}.{part}", _SHA256[name][part]
    if not path.exists():
        with downloaded(_URL + path.name, path, sha256) as download:
            download.replace(path)
    contents = path.read_bytes()
    if part == "test.index":
        # Text, whose line ends a checkout on Windows changes.
        contents = b"".join(line + b"\n" for line in contents.split())
    if hashlib.sha256(contents).hexdigest() != sha256:
        raise ValueError(
            f"{path} differs from the published file. Delete it to download it again."
        )
    if part == "test.index":
        return np.array(contents.split(), np.int64)
    with warnings.catch_warnings(action="ignore"):  # About NumPy's arguments of old.
        return _Unpickler(io.BytesIO(contents), encoding="latin1").load()


class _Unpickler(pickle.Unpickler):
    """The pickles name private modules of NumPy and SciPy, which have since moved."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "csr_matrix":
            return _Matrix
        if name == "_reconstruct":
            return np.empty(0).__reduce__()[0]
        return super().find_class(module, name)


class _Matrix:
    """Takes the attributes of a pickled CSR matrix."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.shape = state["_shape"]
        self._parts = state["data"], state["indices"], state["indptr"]

    def toarray(self) -> np.ndarray:
        return sparse.csr_array(self._parts, self.shape).toarray()
