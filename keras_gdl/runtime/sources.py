"""Where the C++ sources are, and what each needs. A file's name says what it is for.

The GPU benchmark runs this file without TensorFlow, so it imports nothing of ours.
"""

import platform
import re
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# The folder that holds custom_ops/: the package in a wheel, its parent in a checkout.
ROOT = _PACKAGE if (_PACKAGE / "custom_ops").is_dir() else _PACKAGE.parent

_AVX2 = ("-mavx2", "-mfma")
_VECTOR_FLAGS = {
    "_avx2.cc": _AVX2,
    "_avx512.cc": (*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"),
}
_INCLUDE = re.compile(rb'^#include "(custom_ops/.*?)"', re.MULTILINE)


def find(pattern: str) -> list[str]:
    """The files in custom_ops/ that match, as paths from ROOT."""
    paths = (ROOT / "custom_ops").glob(pattern)
    return sorted(path.relative_to(ROOT).as_posix() for path in paths)


def cpu_kernels() -> dict[str, tuple[str, ...]]:
    """Each source of the CPU kernels, with the flags of its vector width.

    Of an inline function the linker keeps the first copy, which any processor that
    calls it must be able to run. So the narrowest sources come first.
    """
    flags = {source: _vector_flags(source) for source in find("cpu/**/*.cc")}
    return dict(sorted(flags.items(), key=lambda item: len(item[1])))


def nvcc_options(name: str) -> list[str]:
    """One of the lists in custom_ops/cuda/, which Bazel reads too."""
    return (ROOT / "custom_ops" / "cuda" / name).read_text().split()


def with_headers(sources: Iterable[str]) -> dict[str, bytes]:
    """The sources and all headers of ours that they reach, found without a compiler."""
    texts: dict[str, bytes] = {}
    pending = list(sources)
    while pending:
        if (name := pending.pop()) not in texts:
            texts[name] = (ROOT / name).read_bytes()
            pending += [header.decode() for header in _INCLUDE.findall(texts[name])]
    return texts


def _vector_flags(source: str) -> tuple[str, ...]:
    flags = _VECTOR_FLAGS.get(source[source.rfind("_") :], ())
    return flags if platform.machine() == "x86_64" else ()
