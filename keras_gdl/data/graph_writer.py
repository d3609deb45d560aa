"""Writes a folder of graphs. docs/stored-graphs.md has the format, which must last.

Each write names its arrays with a token of its own. They can therefore lie beside an
earlier write's, until one rename of the manifest puts them all in force.
"""

import array
import contextlib
import errno
import glob
import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from keras_gdl.data import stored_graphs as stored
from keras_gdl.graph.graph import Graph

# Each is an open file, while it is written and while it is mapped.
MAX_ARRAYS = 200

_ARRAY_FILE = re.compile(r"(\d+|index)-[0-9a-f]{12}\.npy")


def save_graphs(folder: str | os.PathLike[str], graphs: Iterable[Graph]) -> None:
    """Stores graphs for `load_graphs`, holding one in memory at a time.

    The folder appears whole or not at all. Graphs that it held before are replaced, and
    stay whole if the write fails, is killed, or brings no graph at all.

    Args:
        folder: A new or empty folder, or one that this function has written.
        graphs: Any iterable, such as a generator. Keep labels in the graphs' data.

    Example:

    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> gdl.save_graphs(folder.name, (gdl.Graph([[0, n]]) for n in range(5)))
    >>> gdl.load_graphs(folder.name)[3]
    Graph(4 nodes, 1 edges; nodes [4, 1])
    >>> folder.cleanup()
    """
    target, token = Path(folder).resolve(), secrets.token_hex(6)
    _check_replaceable(target)
    with _workplace(target, token) as partial:
        with contextlib.ExitStack() as files:
            writer = _Writer(partial, token, files)
            for graph in [graphs] if isinstance(graphs, Graph) else graphs:
                writer.add(graph)
                del graph  # Before the next one is made.
            writer.finish()
        if not writer.count:
            _refuse_erasing(target)
        _publish(partial, target)


class _ArrayFile:
    """An `.npy` file that grows along its first axis."""

    def __init__(
        self, path: Path, like: np.ndarray, files: contextlib.ExitStack
    ) -> None:
        self._name, self._file = path.name, files.enter_context(path.open("wb"))
        self._dtype, self._row_shape = like.dtype.str, like.shape[1:]
        self._rows = self._checksum = self._bytes = 0
        self._blocks: list[int] = []  # The checksum of each.
        self._write_header()

    def append(self, rows: np.ndarray) -> None:
        contents = np.ascontiguousarray(rows).data
        self._file.write(contents)
        self._checksum = zlib.crc32(contents, self._checksum)
        self._rows += len(rows)
        rest = memoryview(np.frombuffer(contents, np.uint8).data if rows.size else b"")
        while len(rest):
            if not (used := self._bytes % stored.BLOCK):
                self._blocks.append(0)
            part, rest = rest[: stored.BLOCK - used], rest[stored.BLOCK - used :]
            self._blocks[-1] = zlib.crc32(part, self._blocks[-1])
            self._bytes += len(part)

    def finish(self) -> dict[str, Any]:
        """Returns its entry in the manifest."""
        self._file.seek(0)
        self._write_header()  # NumPy pads it so that the first axis can grow.
        sync(self._file)
        return {
            "file": self._name,
            "dtype": self._dtype,
            "shape": [self._rows, *self._row_shape],
            "crc32": self._checksum,
            "block_crc32": "".join(f"{block:08x}" for block in self._blocks),
        }

    def _write_header(self) -> None:
        shape = self._rows, *self._row_shape
        header = {"descr": self._dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(self._file, header)


class _Writer:
    def __init__(self, folder: Path, token: str, files: contextlib.ExitStack) -> None:
        self._folder, self._token, self._files = folder, token, files
        # By field, key, type and shape of a row.
        self._arrays: dict[tuple[Any, ...], _ArrayFile] = {}
        self._layouts: dict[tuple[Any, ...], int] = {}
        self._sizes = array.array("q")

    @property
    def count(self) -> int:
        return len(self._sizes) // stored.STARTS

    def add(self, graph: Graph) -> None:
        number = self.count
        if not isinstance(graph, Graph):
            raise TypeError(
                f"`graphs` must hold Graphs. Entry {number} is {graph!r:.200}. Keep "
                "labels in `node_data`, `edge_data` or `graph_data`."
            )
        layout = []
        for field, key, rows in _arrays_of(graph):
            layout.append(kind := (field, key, rows.dtype, rows.shape[1:]))
            if kind not in self._arrays:
                if len(self._arrays) == MAX_ARRAYS:
                    raise ValueError(
                        f"A folder holds at most {MAX_ARRAYS} arrays that differ in "
                        f"name, type or shape of a row. `{key or field}` of graph "
                        f"{number} is one more. Give each name one shape."
                    )
                self._arrays[kind] = self._open(len(self._arrays), rows)
            self._arrays[kind].append(rows)
        self._sizes.append(self._layouts.setdefault(tuple(layout), len(self._layouts)))
        faces = 0 if graph.faces is None else len(graph.faces)
        self._sizes.extend([graph.num_nodes, len(graph.edges), faces])

    def finish(self) -> None:
        numbers = {kind: number for number, kind in enumerate(self._arrays)}
        index = self._index()
        index_file = self._open("index", index)
        index_file.append(index)
        manifest = {
            "version": stored.VERSION,
            "index": index_file.finish(),
            "arrays": [
                {"field": field, "key": key, **file.finish()}
                for (field, key, *_), file in self._arrays.items()
            ],
            "layouts": [[numbers[kind] for kind in each] for each in self._layouts],
        }
        with (self._folder / stored.MANIFEST).open("w") as file:
            json.dump(
                {**manifest, "crc32": stored.checksum_of(manifest)}, file, indent=1
            )
            sync(file)

    def _index(self) -> np.ndarray:
        sizes = np.array(self._sizes, np.int64).reshape(-1, stored.STARTS)
        index = np.pad(sizes, [(0, 0), (0, len(self._arrays))])
        for column, kind in enumerate(self._arrays, stored.STARTS):
            has_it = np.array([kind in layout for layout in self._layouts])
            count = stored.ROWS[kind[0]]
            rows = has_it[sizes[:, stored.LAYOUT]] * (sizes[:, count] if count else 1)
            index[:, column] = np.cumsum(rows) - rows
        return index

    def _open(self, name: int | str, like: np.ndarray) -> _ArrayFile:
        return _ArrayFile(self._folder / f"{name}-{self._token}.npy", like, self._files)


def sync(file: Any) -> None:
    """Else a rename could reach the disk before the contents do."""
    file.flush()
    os.fsync(file.fileno())


def _arrays_of(graph: Graph) -> Iterator[tuple[str, str | None, np.ndarray]]:
    arguments = graph._arguments()
    for field, count in stored.ROWS.items():
        given = arguments[field]
        for key, rows in given.items() if isinstance(given, dict) else [(None, given)]:
            if rows is not None:
                yield field, key, rows[None] if count is None else rows


def _check_replaceable(target: Path) -> None:
    if target.exists() and not (target / stored.MANIFEST).exists():
        for path in target.iterdir():
            if not (path.name.startswith(".") or _ARRAY_FILE.fullmatch(path.name)):
                raise FileExistsError(
                    f"{target} holds {path.name}, and no stored graphs. Choose a new "
                    "or empty folder."
                )


def _refuse_erasing(target: Path) -> None:
    if (target / stored.MANIFEST).exists() and len(stored.load_graphs(target)):
        raise ValueError(
            f"`graphs` is empty, as a generator is once it is used up, and would erase "
            f"those in {target}. Make the generator anew, or delete the folder."
        )


@contextlib.contextmanager
def _workplace(target: Path, token: str) -> Iterator[Path]:
    """An empty folder on the same file system. Those of killed writes are removed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    is_apart = os.path.ismount(target) or not os.access(target.parent, os.W_OK)
    home = target if is_apart and target.exists() else target.parent
    prefix = f".{target.name}.partial-"
    for lock in home.glob(f"{glob.escape(prefix)}*/lock"):
        with contextlib.suppress(OSError), filelock.FileLock(lock, timeout=0):
            _discard(lock.parent, target)
    outer = home / f"{prefix}{token}"
    (outer / "graphs").mkdir(parents=True)
    try:
        with filelock.FileLock(outer / "lock"):
            yield outer / "graphs"
    finally:
        _discard(outer, target)


def _discard(workplace: Path, target: Path) -> None:
    if (workplace / "graphs" / stored.MANIFEST).exists():  # It never came into force.
        for path in target.glob(f"*-{workplace.name.rpartition('-')[2]}.npy"):
            path.unlink()
    shutil.rmtree(workplace, ignore_errors=True)


def _publish(partial: Path, target: Path) -> None:
    if not target.exists():
        try:
            partial.rename(target)
            return
        except OSError as error:  # Unless another process was first.
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
    for path in [*partial.glob("*.npy"), partial / stored.MANIFEST]:
        path.replace(target / path.name)
    _remove_unused(target, partial.parents[1])


def _remove_unused(target: Path, home: Path) -> None:
    """The arrays of earlier writes, also of one that was killed before it got here.

    A write that is under way still has its manifest in its workplace. One that puts it
    in force between the second look and the third is named by the manifest.
    """
    names = {p.name for p in target.iterdir() if _ARRAY_FILE.fullmatch(p.name)}
    waiting = home.glob(
        f".{glob.escape(target.name)}.partial-*/graphs/{stored.MANIFEST}"
    )
    tokens = {path.parents[1].name.rpartition("-")[2] for path in waiting}
    manifest = stored.read_manifest(target)
    for name in names - {a["file"] for a in [manifest["index"], *manifest["arrays"]]}:
        if Path(name).stem.partition("-")[2] not in tokens:
            with contextlib.suppress(OSError):  # Windows keeps what is mapped.
                (target / name).unlink()
