"""Runs custom_ops/tests/cpu_test.cc under sanitizers, and as users compile it."""

from pathlib import Path

import pytest

from keras_gdl.runtime import sources, toolchain
from tests.custom_ops import programs


@pytest.mark.parametrize("sanitized", [True, False])
def test_the_kernels_match_the_reference(sanitized, tmp_path):
    # The reference is slow, and needs no sanitizer.
    options = {
        "custom_ops/tests/cpu_test.cc": ["-O2", *programs.WARNINGS, "-Wno-psabi"]
    }
    flags = ["-O1", *programs.SANITIZERS] if sanitized else None
    program = programs.build(tmp_path / "program", options, flags or (), flags)
    command = [str(program), "--in-turns"] if sanitized else [str(program)]
    *widths, summary = toolchain.run(command).splitlines()
    passed, _, total, *_ = summary.split()
    assert passed == total
    flags = Path("/proc/cpuinfo").read_text().split()
    offered = {
        "AVX-512": "avx512vl" in flags,
        "AVX2": "avx2" in flags,
        "baseline": True,
    }
    assert widths == [width for width, is_there in offered.items() if is_there]


def test_the_kernels_and_their_adapters_compile_without_a_warning():
    adapters = dict.fromkeys(sources.find("onnxruntime/*.cc"), ())
    for source, flags in (sources.cpu_kernels() | adapters).items():
        options = ["-std=c++17", "-I.", "-fsyntax-only", *programs.WARNINGS, *flags]
        toolchain.run([*toolchain.cxx(), *options, source], sources.ROOT)
