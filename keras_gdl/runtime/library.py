"""Builds a library once, from objects that are cached one by one, and loads it.

A library works only with the TensorFlow that it was built against, which is why the
wheel holds sources.
"""

import errno
import functools
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import tensorflow as tf

from keras_gdl.runtime import cache, recipes, sources, toolchain
from keras_gdl.runtime.toolchain import BuildError, Command, Commands, Recipe


@functools.cache
def load() -> ModuleType:
    """The ops, with their CPU kernels."""
    return load_recipe(recipes.tensorflow_cpu())


def for_onnxruntime() -> Path:
    """The library that `SessionOptions.register_custom_ops_library` takes."""
    return build(recipes.onnxruntime_cpu())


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
    """Returns the library's path, after compiling it unless the cache has it whole.

    Where it can't be compiled, one that another compiler made of the same sources
    serves: an image may drop its compiler, or be mounted read-only.
    """
    name = f"keras_gdl_{recipe.name}.so"
    texts = sources.with_headers(recipe.sources)
    family = cache.key(platform.machine(), recipe.framework, texts)
    try:
        return _build(recipe, family, name)
    except BuildError:
        for folder in sorted(cache.folder().glob(f"{family}-*")):
            if os.access(folder / name, os.R_OK) and cache.is_whole(folder / name):
                return folder / name
        raise


def objects(commands: Commands, framework: str = "") -> list[str]:
    """Compiles the sources that the cache lacks. Returns the paths of all objects."""

    def provide(source: str, command: Command) -> str:
        def make(draft: Path) -> None:
            whole = [*command, "-I.", "-c", source, "-o", str(draft)]
            toolchain.run(whole, sources.ROOT, commands.cure, scratch=draft.parent)

        texts = sources.with_headers([source])
        # Libraries for different frameworks share the objects that name none.
        host = framework if Path(source).parent.name == "tensorflow" else ""
        nvcc = commands.nvcc if source.endswith(".cu") else ""
        key = cache.key(commands.versions, nvcc, _flags(command), host, texts)
        path = cache.folder() / "objects" / key / f"{Path(source).stem}.o"
        return str(cache.provide(path, make))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(provide, commands.compilers, commands.compilers.values()))


def _build(recipe: Recipe, family: str, name: str) -> Path:
    commands = recipe.commands()
    flags = [_flags(each) for each in (*commands.compilers.values(), commands.linker)]
    tools = cache.key(commands.versions, commands.nvcc, flags)
    folder = cache.folder() / f"{family}-{tools}"

    def make(draft: Path) -> None:
        print(f"keras-gdl: compiling {name}, once, into {folder}", file=sys.stderr)
        _link(commands, objects(commands, recipe.framework), draft)

    try:
        return cache.provide(folder / name, make)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise BuildError(
                f"The cache {cache.folder()} is full: {error.strerror}. Make room "
                "there, or set KERAS_GDL_CACHE to another folder."
            ) from error
        raise BuildError(
            f"The cache {cache.folder()} can't be written: {error}. Set "
            "KERAS_GDL_CACHE to a writable folder."
        ) from error


def _link(commands: Commands, inputs: list[str], draft: Path) -> None:
    def run(*command: str) -> None:
        toolchain.run(command, draft.parent, commands.cure, scratch=draft.parent)

    for host in commands.hosts:
        # An empty library of its name serves the linker, which takes 18 s to read
        # TensorFlow's real one.
        stub = ["-shared", "-x", "c++", os.devnull, f"-Wl,-soname,{host}", "-o", host]
        run(*toolchain.cxx(), *stub)
        inputs = [*inputs, "-Xlinker", "--no-as-needed", "-Xlinker", host]
    run(*commands.linker, "-shared", *inputs, "-o", draft.name)


def _flags(command: Command) -> list[str]:
    """Search paths are left out, so that environments share what they build."""
    return [flag for flag in command if flag[:2] not in ("-I", "-L")]
