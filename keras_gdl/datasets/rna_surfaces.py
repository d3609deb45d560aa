"""The RNA surfaces of Poulenard, Rakotosaona, Ponty and Ovsjanikov (2019)."""

import hashlib
import os
import re
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from keras_gdl.arguments import check_integer
from keras_gdl.datasets.download import data_folder, downloaded, explain_if_unwritable
from keras_gdl.graph.graph import Graph

_COMMIT = "1667b9f178bee52949ea3bcc6d4f471decfb30cf"
_URL = (
    "https://github.com/nmwsharp/RNA-Surface-Segmentation-Dataset/archive/"
    f"{_COMMIT}.tar.gz"
)
# Of the files' contents. GitHub may compress the same commit in another way.
_SHA256 = "1be81fa207ead1d90079ca5375b773195e2bfdf4528e054e74f9079707ecfa47"
# In the archive, below its one folder.
_MEMBER = re.compile(r"[^/]+/(LICENSE|\w+\.txt|(?:off|labels)/\w[\w.-]*)", re.ASCII)
_SPLITS, _CLASSES = ("train.txt", "test.txt"), 260


class RnaSurfaces(NamedTuple):
    train: list[Graph]
    test: list[Graph]
    classes: int
    train_paths: list[Path]
    test_paths: list[Path]


def load_rna_surfaces(
    folder: str | os.PathLike[str] | None = None, limit: int | None = None
) -> RnaSurfaces:
    """Loads 683 surfaces of RNA molecules, with a label for each vertex.

    They are from Poulenard, Rakotosaona, Ponty and Ovsjanikov (3DV 2019), in the
    repository nmwsharp/RNA-Surface-Segmentation-Dataset (MIT licence). The meshes have
    about 15,000 vertices each, aren't aligned, and take 1.7 GB of memory in all.

    Args:
        folder: A copy of that repository. Defaults to `rna-surfaces` under
            `KERAS_GDL_DATA`. If it is missing or empty, it is downloaded, and takes
            about 630 MB.
        limit: Reads only so many meshes of each split, for a quick trial.

    Returns:
        A named tuple of the official split's 547 `train` and 136 `test` meshes, the
        number of `classes`, 260, and the files' `train_paths` and `test_paths`. Each
        mesh has its labels in `node_data["label"]`. They are the files' plus 1, as
        those begin at -1.
    """
    limit = None if limit is None else check_integer("limit", limit)
    root = data_folder("rna-surfaces") if folder is None else Path(folder)
    if not root.exists() or not any(root.iterdir()):
        _download(root)
    elif (fault := _fault_in(root)) is not None:
        raise ValueError(
            f"{root} isn't the published data set: {fault}. Delete the folder to "
            "download it again, or pass an unchanged copy as `folder`."
        )
    train, test = (_meshes_in(root, split)[:limit] for split in _SPLITS)
    meshes = []
    progress = keras.utils.Progbar(len(train + test), unit_name="mesh", interval=1)
    for path in train + test:
        labels = np.array(_labels_of(path).read_bytes().split(), np.int16) + 1
        meshes.append(Graph.from_file(path, node_data={"label": labels}))
        progress.add(1)
    return RnaSurfaces(
        meshes[: len(train)], meshes[len(train) :], _CLASSES, train, test
    )


def _meshes_in(root: Path, split: str) -> list[Path]:
    names = (root / split).read_text("ascii", errors="replace").split()
    return [root / "off" / Path(name).name for name in names]


def _labels_of(mesh: Path) -> Path:
    return mesh.parents[1] / "labels" / f"{mesh.stem}.txt"


def _digest_of(root: Path) -> str:
    """Git may have changed the line ends of a clone."""
    meshes = [path for split in _SPLITS for path in _meshes_in(root, split)]
    digest = hashlib.sha256()
    for path in [*(root / x for x in _SPLITS), *meshes, *map(_labels_of, meshes)]:
        digest.update(hashlib.sha256(path.read_bytes().replace(b"\r", b"")).digest())
    return digest.hexdigest()


def _fault_in(root: Path) -> str | None:
    try:
        return None if _digest_of(root) == _SHA256 else "its checksum differs"
    except FileNotFoundError as error:
        return f"it lacks {Path(error.filename).relative_to(root)}"


def _download(root: Path) -> None:
    with downloaded(_URL, root) as archive:
        unpacked = archive.parent / "unpacked"
        try:
            _unpack(archive, unpacked)
            if (fault := _fault_in(unpacked)) is not None:
                raise OSError(fault)
            unpacked.rename(root)
        except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
            explain_if_unwritable(error, root)
            if _fault_in(root) is not None:  # Else another process was first.
                raise OSError(
                    f"{_URL} didn't give the published data set: {error}. Try again, "
                    "or pass a clone of the repository as `folder`."
                ) from error


def _unpack(archive: Path, folder: Path) -> None:
    """File by file, as the whole would fill the memory."""
    with tarfile.open(archive, "r|gz") as tar:
        for item in tar:
            match = _MEMBER.fullmatch(item.name)
            if match and item.isfile() and (stream := tar.extractfile(item)):
                (path := folder / match[1]).parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(stream, file)
