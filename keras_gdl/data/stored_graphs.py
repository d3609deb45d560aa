"""Reads a folder of graphs. docs/stored-graphs.md has the format, which must last."""

import json
import operator
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_gdl.graph.batch import Key
from keras_gdl.graph.graph import Graph

MANIFEST, VERSION = "gdl-graphs.json", 1

# The first columns of the index. A graph's first row in each array follows.
LAYOUT, NODES, EDGES, FACES, STARTS = range(5)

# For each of `Graph`'s arguments, the column that counts its rows.
ROWS = {
    **dict.fromkeys(("nodes", "positions", "node_data"), NODES),
    **dict.fromkeys(("edges", "edge_weights", "pseudo", "edge_data"), EDGES),
    "faces": FACES,
    "graph_data": None,
}

_LEVELS = {NODES: "node", EDGES: "edge", FACES: "face", None: "graph"}


def load_graphs(
    folder: str | os.PathLike[str], verify: bool = False
) -> Sequence[Graph]:
    """Opens a folder that `save_graphs` wrote, as a lazy, memory-mapped sequence.

    Taking a graph copies none of its arrays. A slice, an array of indices or a mask
    gives such a sequence again.

    Args:
        folder: The folder.
        verify: Whether to read all of it now, and compare it with its checksums.

    Raises:
        ValueError: If a file is cut or missing, or a later release wrote the folder.
    """
    return StoredGraphs(_Folder(Path(folder).absolute(), verify))


class StoredGraphs(Sequence[Graph]):
    def __init__(self, folder: "_Folder", numbers: Any = None) -> None:
        self._folder = folder
        self._numbers = range(len(folder.index)) if numbers is None else numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return StoredGraphs(self._folder, self._numbers[index])
        if isinstance(index, (list, np.ndarray)) and np.ndim(index) == 1:
            return StoredGraphs(self._folder, np.asarray(self._numbers, int)[index])
        return self._folder.graph(self._numbers[operator.index(index)])

    def __repr__(self) -> str:
        return f"StoredGraphs({len(self)} graphs in {self._folder.path})"

    def _arrays(
        self, numbers: Sequence[int]
    ) -> tuple[dict[Key, Any], np.ndarray] | None:
        """What `join_arrays` takes, or None unless these graphs have one layout.

        For small graphs, making each a `Graph` would cost more than all the rest.
        """
        rows = self._folder.index[[self._numbers[number] for number in numbers]]
        if (rows[:, LAYOUT] != rows[0, LAYOUT]).any():
            return None
        ones = np.ones((rows[:, NODES].max(), 1), np.float32)
        by_key = {("node", "nodes"): [ones[:n] for n in rows[:, NODES].tolist()]}
        for field, key, array, count, column in self._folder.layouts[rows[0, LAYOUT]]:
            ends = rows[:, column] + (1 if count is None else rows[:, count])
            slices = map(slice, rows[:, column].tolist(), ends.tolist())
            by_key[_LEVELS[count], key or field] = [array[each] for each in slices]
        return by_key, rows[:, NODES].copy()

    def _one_of_each_mix(self) -> list[int]:
        """Graphs that show all the arrays and types there are, with rows if any has."""
        sizes = self._folder.index[:, :FACES][np.asarray(self._numbers, int)]
        mixes = 4 * sizes[:, LAYOUT] + 2 * (sizes[:, NODES] > 0) + (sizes[:, EDGES] > 0)
        return sorted(np.unique(mixes, return_index=True)[1].tolist())


class _Folder:
    def __init__(self, path: Path, verify: bool = False) -> None:
        self.path = path
        manifest = read_manifest(path)
        self.index = _mapped(path, manifest["index"], verify=True)
        arrays = [
            (a["field"], a["key"], _mapped(path, a, verify), ROWS[a["field"]], column)
            for column, a in enumerate(manifest["arrays"], STARTS)
        ]
        self.layouts = [[arrays[n] for n in each] for each in manifest["layouts"]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Folder, (self.path,)

    def graph(self, number: int) -> Graph:
        row = self.index[number].tolist()
        fields: dict[str, Any] = dict.fromkeys(ROWS)
        fields.update(num_nodes=row[NODES], node_data={}, edge_data={}, graph_data={})
        for field, key, array, count, column in self.layouts[row[LAYOUT]]:
            start = row[column]
            if count is None:
                fields[field][key] = array[start, ...]
            elif key is None:
                fields[field] = array[start : start + row[count]]
            else:
                fields[field][key] = array[start : start + row[count]]
        return Graph._unchecked(fields)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing. Pass a folder that `save_graphs` has written."
        )
    try:
        manifest = json.loads(path.read_bytes())
        is_later = manifest["version"] > VERSION
        if not is_later and manifest.pop("crc32") != checksum_of(manifest):
            raise ValueError("its checksum differs")
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is cut or damaged: {error}.") from error
    if is_later:
        raise ValueError(
            f"{path} has format version {manifest['version']}, but this release reads "
            f"version {VERSION}. Upgrade keras-gdl."
        )
    return manifest


def checksum_of(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def _mapped(folder: Path, entry: dict[str, Any], verify: bool) -> np.ndarray:
    path = folder / entry["file"]
    try:
        # A plain array is much quicker to slice.
        array = np.asarray(np.load(path, mmap_mode="r"))
        found = array.dtype.str, list(array.shape), array.flags.c_contiguous
        if found != (entry["dtype"], entry["shape"], True):
            raise ValueError(f"it doesn't hold the array that {MANIFEST} describes")
        if verify and zlib.crc32(array.data) != entry["crc32"]:
            raise ValueError("its checksum differs")
    except Exception as error:  # NumPy's parser of headers raises many kinds.
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            raise
        raise ValueError(f"{path} is missing, cut or damaged: {error}") from error
    return array
