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
# The bytes of an array that one checksum covers.
BLOCK = 2**20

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

    Taking a graph copies none of its arrays, and compares them with their checksums the
    first time. A slice, an array of indices or a mask gives such a sequence again.

    Args:
        folder: The folder.
        verify: Whether to read and check all of it now.

    Raises:
        ValueError: If a file is cut or missing, or a later release wrote the folder.
            Taking a graph raises it for a damaged value.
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
            parts = map(array.rows, rows[:, column].tolist(), ends.tolist())
            by_key[_LEVELS[count], key or field] = list(parts)
        return by_key, rows[:, NODES].copy()

    def _sizes(self) -> np.ndarray:
        return self._folder.index[:, NODES][np.asarray(self._numbers, int)]

    def _one_of_each_mix(self) -> list[int]:
        """Graphs that show all the arrays and types there are, with rows if any has."""
        sizes = self._folder.index[:, :FACES][np.asarray(self._numbers, int)]
        mixes = 4 * sizes[:, LAYOUT] + 2 * (sizes[:, NODES] > 0) + (sizes[:, EDGES] > 0)
        return sorted(np.unique(mixes, return_index=True)[1].tolist())


class _Folder:
    def __init__(
        self, path: Path, verify: bool = False, name: str | None = None
    ) -> None:
        """`name` is that of the index, if the folder must hold a certain write."""
        self.path, manifest = path, read_manifest(path)
        while True:
            try:
                index, *arrays = (
                    _Array(path, a) for a in [manifest["index"], *manifest["arrays"]]
                )
                break
            except ValueError:
                # Another process may have replaced the graphs, and deleted these.
                if manifest == (manifest := read_manifest(path)):
                    raise
        self._name = index.path.name
        if name not in (None, self._name):
            raise ValueError(f"The graphs in {path} were replaced. Load them again.")
        self.index = index.rows(0, len(index.values))
        for array in arrays if verify else ():
            array.rows(0, len(array.values))
        columns = [
            (a["field"], a["key"], arrays[n], ROWS[a["field"]], STARTS + n)
            for n, a in enumerate(manifest["arrays"])
        ]
        self.layouts = [[columns[n] for n in each] for each in manifest["layouts"]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Folder, (self.path, False, self._name)

    def graph(self, number: int) -> Graph:
        row = self.index[number].tolist()
        fields: dict[str, Any] = dict.fromkeys(ROWS)
        fields.update(num_nodes=row[NODES], node_data={}, edge_data={}, graph_data={})
        for field, key, array, count, column in self.layouts[row[LAYOUT]]:
            start = row[column]
            if count is None:
                fields[field][key] = array.rows(start, start + 1)[0, ...]
            elif key is None:
                fields[field] = array.rows(start, start + row[count])
            else:
                fields[field][key] = array.rows(start, start + row[count])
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


class _Array:
    """A mapped file, of which each block is checked before it is first handed out."""

    def __init__(self, folder: Path, entry: dict[str, Any]) -> None:
        self.path = folder / entry["file"]
        try:
            # A plain array is much quicker to slice.
            self.values = array = np.asarray(np.load(self.path, mmap_mode="r"))
            found = array.dtype.str, list(array.shape), array.flags.c_contiguous
            if found != (entry["dtype"], entry["shape"], True):
                raise ValueError(f"it doesn't hold the array that {MANIFEST} describes")
        except Exception as error:  # NumPy's parser of headers raises many kinds.
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise
            raise ValueError(
                f"{self.path} is missing, cut or damaged: {error}"
            ) from error
        self._row_bytes = array[:1].nbytes
        # A folder of 0.2.0 has one checksum for the whole array.
        self._block = BLOCK if "block_crc32" in entry else max(array.nbytes, 1)
        self._checksums = entry.get("block_crc32", f"{entry['crc32']:08x}")
        self._unchecked = set(range(-(-array.nbytes // self._block)))

    def rows(self, start: int, stop: int) -> np.ndarray:
        if self._unchecked and start < stop:
            first, end = start * self._row_bytes, stop * self._row_bytes
            for block in range(first // self._block, -(-end // self._block)):
                if block in self._unchecked:
                    self._check(block)
        return self.values[start:stop]

    def _check(self, block: int) -> None:
        contents = self.values.reshape(-1).view(np.uint8).data[block * self._block :]
        if zlib.crc32(contents[: self._block]) != int(
            self._checksums[8 * block : 8 * block + 8], 16
        ):
            raise ValueError(f"{self.path} is damaged: its checksum differs.")
        self._unchecked.discard(block)
