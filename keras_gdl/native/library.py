"""Builds the op library once, keeps it in a cache, and loads it.

A library works only with the TensorFlow that it was built against, which is why the
wheel holds sources.
"""

import functools
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import tensorflow as tf

from keras_gdl.native import toolchain
from keras_gdl.native.toolchain import BuildError, Recipe


@functools.cache
def load() -> ModuleType:
    """The ops, with their CPU kernels."""
    return load_recipe(toolchain.cpu_recipe())


def load_recipe(recipe: Recipe) -> ModuleType:
    path = build(recipe)
    try:
        return tf.load_op_library(str(path))
    except tf.errors.OpError as error:
        raise BuildError(
            f"TensorFlow can't load {path}: {error.message}. Name the system's own g++ "
            "in CXX, and a folder that allows execution in KERAS_GDL_CACHE."
        ) from error


def build(recipe: Recipe) -> Path:
    """Returns the library's path, after compiling it unless the cache has it whole."""
    path = cache_folder() / _key(recipe) / f"keras_gdl_{recipe.name}.so"
    try:
        if not _is_whole(path):
            _build_exclusively(recipe, path)
    except OSError as error:
        raise BuildError(
            f"The cache {cache_folder()} can't be written: {error}. Set "
            "KERAS_GDL_CACHE to a writable folder."
        ) from error
    return path


def cache_folder() -> Path:
    if chosen := os.environ.get("KERAS_GDL_CACHE"):
        return Path(chosen).expanduser().absolute()
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(caches).expanduser() / "keras-gdl"


def _key(recipe: Recipe) -> str:
    # Search paths are left out, so that environments share a library.
    commands = [*recipe.compilers.values(), recipe.linker]
    flags = [f for command in commands for f in command if f[:2] not in ("-I", "-L")]
    build_facts = (tf.__version__, tf.__git_version__, recipe.machine, flags)
    digest = hashlib.sha256(repr(build_facts).encode())
    for path in recipe.files():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _is_whole(path: Path) -> bool:
    """Loading a truncated library can kill the process, so it is checked first."""
    try:
        return _checksum(path) == path.with_suffix(".sha256").read_bytes()
    except FileNotFoundError:
        return False


def _build_exclusively(recipe: Recipe, path: Path) -> None:
    import fcntl  # Not on Windows, where the package must still import.

    path.parent.mkdir(parents=True, exist_ok=True)
    with (path.parent / "lock").open("w") as lock:
        # The system releases the lock when its holder dies.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_whole(path):
            return
        for interrupted in path.parent.glob("build-*"):
            shutil.rmtree(interrupted, ignore_errors=True)
        notice = f"compiling the {recipe.name.upper()} op, once, into {path.parent}"
        print(f"keras-gdl: {notice}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="build-", dir=path.parent) as folder:
            recipe.build(Path(folder)).replace(path)
        path.with_suffix(".sha256").write_bytes(_checksum(path))
