"""Picks a file's writer, and puts the file in place once it is whole."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from keras_gdl.files import las_writer, obj_writer, ply_writer

_MESHES = {".ply": ply_writer.write, ".obj": obj_writer.write}
_SCANS = (".las", ".laz")


def write(
    path: Path,
    positions: np.ndarray | None,
    faces: np.ndarray | None,
    attributes: Mapping[str, np.ndarray],
    like: Path | None,
) -> None:
    """Raises `ValueError` with the cause. The caller names the file."""
    kind = path.suffix.lower()
    if kind not in (*_MESHES, *_SCANS):
        raise ValueError(
            f"its extension must be one of {', '.join((*_MESHES, *_SCANS))}"
        )
    if like is not None and kind not in _SCANS:
        raise ValueError("only LAS and LAZ can be written `like` another file")
    if positions is None or not 1 <= positions.shape[1] <= 3:
        received = "none" if positions is None else f"shape {positions.shape}"
        raise ValueError(
            f"the graph must have `positions` of 1 to 3 columns. Received: {received}"
        )
    if not len(positions):
        raise ValueError("the graph is empty, and a file must have at least one point")
    if positions.shape[1] < 3:
        positions = np.pad(positions, [(0, 0), (0, 3 - positions.shape[1])])
    if like is not None:
        like.open("rb").close()  # Its errors name it, and not the new file.
    # What overflows, or is no number, is found by the writers' checks.
    with _whole(path) as stream, np.errstate(all="ignore"):
        if kind in _SCANS:
            las_writer.write(stream, positions, attributes, like, kind == ".laz")
        else:
            faces = np.empty((0, 3), int) if faces is None else faces
            _MESHES[kind](stream, positions, faces, attributes)


@contextlib.contextmanager
def _whole(path: Path) -> Iterator[BinaryIO]:
    """A file that is replaced keeps its permissions, and a link to it stays one."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory("", ".partial-", target.parent) as folder:
            with (draft := Path(folder, "draft")).open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Can't write {path}: {error.strerror}. Nothing there has changed. Its "
            "folder must exist, be writable, and have room for the whole file",
        ) from error
