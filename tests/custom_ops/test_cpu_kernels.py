"""Runs custom_ops/tests/cpu_test.cc under sanitizers, and at other vector widths."""

import pytest

from keras_gdl.native import toolchain
from tests.support import ROOT

BUILDS = {
    "asan and ubsan": ["-march=native", "-fsanitize=address,undefined"],
    "baseline vectors": ["-Wall", "-Wextra", "-Werror"],
}


@pytest.mark.parametrize("build", BUILDS)
def test_the_kernels_match_the_reference(build, tmp_path):
    sources = [*toolchain.source_list("CPU_SOURCES"), "tests/cpu_test.cc"]
    flags = ["-std=c++17", "-O1", "-pthread", "-fno-sanitize-recover=all", f"-I{ROOT}"]
    program = str(tmp_path / "cpu_test")
    command = [*toolchain.cxx(), *flags, *BUILDS[build], *sources, "-o", program]
    toolchain.run(command, toolchain.SOURCES)
    passed, _, total, *_ = toolchain.run([program]).split()
    assert passed == total
