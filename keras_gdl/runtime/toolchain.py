"""Finds the C++ compiler, and runs compilers so that a failure names its cause."""

import dataclasses
import errno
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

CURE = "Name a compiler for C++17 in CXX, and run `python -m keras_gdl build`."

Command = Sequence[str]


class BuildError(RuntimeError):
    """The library can't be built or loaded. The message gives the cause and cure."""


@dataclasses.dataclass(frozen=True)
class Commands:
    # What decides the result besides the commands: the C++ compiler's version.
    versions: str
    # For each source, its command but for the paths, in the order of linking.
    compilers: dict[str, Command]
    linker: Command
    # Libraries that are in the process before ours loads.
    hosts: Sequence[str] = ()
    cure: str = CURE
    # The same as `versions`, for the sources that nvcc compiles.
    nvcc: str = ""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A library. All but `commands` is known where there is no compiler."""

    name: str
    # The build of the framework, if the library loads into no other.
    framework: str
    sources: Sequence[str]
    commands: Callable[[], Commands]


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


def cxx_version() -> str:
    """The predefined macros, which name the compiler and what it compiles for."""
    return run([*cxx(), "-dM", "-E", "-x", "c++", os.devnull])


def run(
    command: Command,
    folder: Path | None = None,
    cure: str = CURE,
    scratch: Path | None = None,
) -> str:
    """Returns what the command prints. Raises OSError if `scratch` ran out of room."""
    temporary = {"TMPDIR": str(scratch)} if scratch else {}
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "LC_ALL": "C", **temporary},
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise BuildError(f"`{command[0]}` can't be run: {error}.") from error
    if result.returncode == 0:
        return result.stdout
    for code in (errno.ENOSPC, errno.EDQUOT):
        if scratch and os.strerror(code) in result.stderr:
            raise OSError(code, os.strerror(code))
    raise BuildError(
        f"The compiler failed:\n{shlex.join(command)}\n{result.stderr[-2000:]}\n{cure}"
    )
