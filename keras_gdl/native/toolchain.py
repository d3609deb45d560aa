"""The compilers, and the commands that make the op library from custom_ops/."""

import ast
import dataclasses
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the sources inside the package, and a checkout beside it.
SOURCES = (
    _PACKAGE / "custom_ops"
    if (_PACKAGE / "custom_ops").is_dir()
    else _PACKAGE.parent / "custom_ops"
)

_FRAMEWORK = "libtensorflow_framework.so.2"
_COMMON = ("-std=c++17", "-fPIC", "-fvisibility=hidden", "-DNDEBUG")
_CURE = "Name a compiler for C++17 in CXX, and run `python -m keras_gdl build`."

Command = Sequence[str]


class BuildError(RuntimeError):
    """The library can't be built or loaded. The message gives the cause and cure."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: str
    # All else that decides the result: compilers' versions and the processor.
    machine: str
    # For each source, its command but for the paths.
    compilers: dict[str, Command]
    linker: Command
    # The folders whose headers the sources include, besides the top one.
    folders: Sequence[str] = ()
    cure: str = _CURE

    def files(self) -> list[Path]:
        """The sources and their headers."""
        headers = [h for f in (".", *self.folders) for h in (SOURCES / f).glob("*.h")]
        return [*(SOURCES / source for source in self.compilers), *sorted(headers)]

    def build(self, folder: Path) -> Path:
        """Compiles in `folder`, and returns the library there."""
        objects = [f"{index}.o" for index in range(len(self.compilers))]
        commands = [
            [*command, f"-I{SOURCES.parent}", "-c", str(SOURCES / source), "-o", target]
            for (source, command), target in zip(
                self.compilers.items(), objects, strict=True
            )
        ]
        # TensorFlow is in the process before the library loads, so an empty library of
        # its name serves the linker, which takes 18 s to read the real one.
        stub = ["-shared", "-x", "c++", os.devnull, f"-Wl,-soname,{_FRAMEWORK}"]
        commands.append([*cxx(), *stub, "-o", _FRAMEWORK])
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda command: run(command, folder, self.cure), commands))
        link = [*objects, "-Xlinker", "--no-as-needed", "-Xlinker", _FRAMEWORK]
        run([*self.linker, "-shared", *link, "-o", "library.so"], folder, self.cure)
        return folder / "library.so"


def cpu_recipe() -> Recipe:
    kernels = [*cxx(), *_COMMON, "-O3", "-ffp-contract=fast", "-march=native"]
    return Recipe(
        "cpu",
        # The predefined macros name the compiler and the processor's features.
        machine=run([*kernels, "-dM", "-E", "-x", "c++", os.devnull]),
        compilers={
            **dict.fromkeys(source_list("TENSORFLOW_SOURCES"), tensorflow_compiler()),
            **dict.fromkeys(source_list("CPU_SOURCES"), kernels),
        },
        linker=cxx(),
        folders=("cpu", "tensorflow"),
    )


def tensorflow_compiler() -> Command:
    return [*cxx(), *_COMMON, "-O1", "-w", *tf.sysconfig.get_compile_flags()]


def cxx() -> Command:
    if sys.platform != "linux":
        raise BuildError("The native op builds on Linux only; on Windows, use WSL.")
    name, *flags = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    path = shutil.which(name)
    if path is None:
        raise BuildError(
            f"The C++ compiler `{name}` was not found. Install g++ or clang++, or name "
            "one in CXX."
        )
    return [str(Path(path).absolute()), *flags]


def source_list(name: str) -> list[str]:
    """One of the lists in sources.bzl."""
    statements = ast.parse((SOURCES / "sources.bzl").read_text()).body
    lists = {
        ast.unparse(statement.targets[0]): ast.literal_eval(statement.value)
        for statement in statements
        if isinstance(statement, ast.Assign)
    }
    return lists[name]


def run(command: Command, folder: Path | None = None, cure: str = _CURE) -> str:
    try:
        result = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise BuildError(f"`{command[0]}` can't be run: {error}.") from error
    if result.returncode != 0:
        raise BuildError(
            f"The compiler failed:\n{shlex.join(command)}\n{result.stderr[-2000:]}\n"
            + cure
        )
    return result.stdout
