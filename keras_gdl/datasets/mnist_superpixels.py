"""MNIST as graphs of superpixels, computed once and cached."""

import hashlib
import os
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np

from keras_gdl.arguments import check_integer
from keras_gdl.datasets.download import data_folder
from keras_gdl.datasets.mnist import load_mnist
from keras_gdl.graph.graph import Graph

Split = tuple[list[Graph], np.ndarray]

_FIELDS = ("edges", "nodes", "positions")


def load_mnist_superpixels(
    superpixels: int = 75, folder: str | os.PathLike[str] | None = None
) -> tuple[Split, Split]:
    """Loads MNIST with each image turned into a graph by `Graph.from_image`.

    The first call takes a few minutes and needs scikit-image. It keeps the graphs in
    `mnist-superpixels` under `KERAS_GDL_DATA`.

    Args:
        superpixels: About how many nodes each graph has.
        folder: As for `load_mnist`.

    Returns:
        `(train_graphs, train_labels), (test_graphs, test_labels)`.
    """
    count = check_integer("superpixels", superpixels)
    train, test = ((_graphs_of(x, count), y) for x, y in load_mnist(folder))
    return train, test


def _graphs_of(images: np.ndarray, superpixels: int) -> list[Graph]:
    digest = hashlib.sha256(images.tobytes()).hexdigest()[:16]
    path = data_folder("mnist-superpixels") / f"{superpixels}-{digest}.npz"
    try:
        return _read(path)
    except Exception:  # Missing, or damaged in any way. It can be computed again.
        pass
    graphs = []
    progress = keras.utils.Progbar(len(images), unit_name="image", interval=1)
    for image in images:
        graphs.append(Graph.from_image(image, superpixels))
        progress.add(1)
    try:
        _write(path, graphs)
    except OSError as error:
        warnings.warn(
            f"The superpixels can't be cached: {error}. Set KERAS_GDL_DATA to a "
            "writable folder.",
            stacklevel=4,
        )
    return graphs


def _read(path: Path) -> list[Graph]:
    with np.load(path) as saved:
        columns = [np.split(saved[f], saved[f"{f}_ends"])[:-1] for f in _FIELDS]
    return [Graph(*fields) for fields in zip(*columns, strict=True)]


def _write(path: Path, graphs: list[Graph]) -> None:
    arrays = {}
    for field in _FIELDS:
        parts = [getattr(graph, field) for graph in graphs]
        dtype = np.int16 if field == "edges" else np.float32  # Of at most 784 nodes.
        arrays[field] = np.concatenate(parts, dtype=dtype)
        arrays[f"{field}_ends"] = np.cumsum([len(part) for part in parts])
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        np.savez(Path(folder, path.name), **arrays)  # type: ignore[arg-type]
        Path(folder, path.name).replace(path)
