"""Files that are made once, appear whole, and are shared between processes."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import filelock


def folder() -> Path:
    if chosen := os.environ.get("KERAS_GDL_CACHE"):
        return Path(chosen).expanduser().absolute()
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(caches).expanduser().absolute() / "keras-gdl"


def key(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def is_whole(path: Path) -> bool:
    """Loading a truncated library can kill the process, so it is checked first."""
    try:
        return _checksum(path) == path.with_suffix(".sha256").read_bytes()
    except FileNotFoundError:
        return False


def provide(path: Path, make: Callable[[Path], object]) -> Path:
    """Unless `path` is whole, has `make` write it, first in a folder of its own."""
    if is_whole(path):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / "lock"):
        if is_whole(path):
            return path
        for interrupted in path.parent.glob("build-*"):
            shutil.rmtree(interrupted, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="build-", dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            make(draft)
            draft.replace(path)
        path.with_suffix(".sha256").write_bytes(_checksum(path))
    return path


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()
