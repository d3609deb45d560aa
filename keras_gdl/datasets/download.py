"""Where the data sets' files live, and how they get there."""

import contextlib
import errno
import gzip
import hashlib
import io
import json
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import keras

# In a downloaded folder: a JSON object of each file's name and SHA-256.
_CHECKSUMS = ".sha256.json"

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def data_folder(name: str) -> Path:
    keras_home = os.environ.get("KERAS_HOME") or "~/.keras"
    root = os.environ.get("KERAS_GDL_DATA") or Path(keras_home, "datasets")
    return Path(root).expanduser() / name


@contextlib.contextmanager
def downloaded(
    url: str, destination: Path, sha256: str | None = None
) -> Iterator[Path]:
    """Yields the file in a temporary folder beside `destination`.

    The caller renames what it wants to keep, so an interruption leaves nothing broken.
    """
    with contextlib.ExitStack() as stack:
        try:
            destination.parent.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix=".partial-", dir=destination.parent)
            )
            path = keras.utils.get_file(
                origin=url, file_hash=sha256, cache_dir=folder, cache_subdir="."
            )
        except Exception as error:  # Keras raises the base class.
            explain_if_unwritable(error, destination)
            raise OSError(
                f"{destination} is missing, and fetching {url} failed: {error}. Put it "
                "there by hand, or set KERAS_GDL_DATA to the folder that holds it."
            ) from error
        yield Path(path)


def whole_folder(url: str, member: str, destination: Path) -> None:
    """Checks a folder that was downloaded, or downloads one that is missing.

    It holds the files of the folder `member` in the zip or tgz archive at `url`.
    """
    if destination.exists():
        _check(destination)
        return
    with downloaded(url, destination) as archive:
        folder, checksums = archive.parent / "unpacked", {}
        try:
            folder.mkdir()
            for path, contents in _files_in(archive):
                if path.parent == PurePosixPath(member):
                    (folder / path.name).write_bytes(contents)
                    checksums[path.name] = hashlib.sha256(contents).hexdigest()
            if not checksums:
                raise FileNotFoundError("it has no such folder")
            (folder / _CHECKSUMS).write_text(json.dumps(checksums))
            folder.rename(destination)
        except (
            *(OSError, EOFError, RuntimeError),
            *(tarfile.TarError, zipfile.BadZipFile, zlib.error),
        ) as error:
            explain_if_unwritable(error, destination)
            if not destination.is_dir():  # Else another process was first.
                raise OSError(f"{url} doesn't unpack to {member}/: {error}") from error


def _files_in(archive: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield PurePosixPath(entry.filename), zipped.read(entry)
        return
    # tarfile alone would stop before gzip's checksum.
    contents = io.BytesIO(gzip.decompress(archive.read_bytes()))
    with tarfile.open(fileobj=contents) as tar:
        for item in tar:
            if item.isfile() and (stream := tar.extractfile(item)):
                yield PurePosixPath(item.name), stream.read()


def _check(folder: Path) -> None:
    path = folder / _CHECKSUMS
    if not path.exists():  # The user's own.
        return
    try:
        for name, checksum in json.loads(path.read_bytes()).items():
            path = folder / name
            if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
                raise ValueError("its checksum differs")
    except (FileNotFoundError, ValueError) as error:
        raise ValueError(
            f"{path} is missing, cut or changed since it was downloaded. Delete "
            f"{folder} to download it again, or its {_CHECKSUMS} to use it as it is."
        ) from error


def explain_if_unwritable(error: Exception, destination: Path) -> None:
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        raise OSError(
            error.errno,
            f"Can't write {destination}: {error.strerror}. Set KERAS_GDL_DATA to a "
            "writable folder with enough space.",
        ) from error
