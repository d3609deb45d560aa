"""MNIST as graphs of superpixels, computed once and cached."""

import contextlib
import hashlib
import os
import warnings
from pathlib import Path

import keras
import numpy as np

from keras_gdl.arguments import check_integer
from keras_gdl.data.graph_writer import save_graphs
from keras_gdl.data.stored_graphs import load_graphs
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
    cache = data_folder("mnist-superpixels") / f"{superpixels}-{digest}"
    # Whatever is missing or damaged can be computed again.
    with contextlib.suppress(OSError, ValueError):
        return list(load_graphs(cache, verify=True))
    with contextlib.suppress(Exception):  # A damaged zip file raises many kinds.
        return _read_first_format(cache.with_suffix(".npz"))
    graphs = []
    progress = keras.utils.Progbar(len(images), unit_name="image", interval=1)
    for image in images:
        graphs.append(Graph.from_image(image, superpixels))
        progress.add(1)
    try:
        save_graphs(cache, graphs)
    except OSError as error:
        warnings.warn(
            f"The superpixels can't be cached: {error}. Set KERAS_GDL_DATA to a "
            "writable folder with enough space.",
            stacklevel=4,
        )
    return graphs


def _read_first_format(path: Path) -> list[Graph]:
    """The cache of 0.1.0: each field's arrays joined, and where each graph's end."""
    with np.load(path) as saved:
        columns = [np.split(saved[f], saved[f"{f}_ends"])[:-1] for f in _FIELDS]
    return [Graph(*fields) for fields in zip(*columns, strict=True)]
