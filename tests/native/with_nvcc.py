"""Tests of the compiled GPU code. They need nvcc with cuobjdump beside it, and no GPU.

Plain `pytest` leaves them out. .ci/cuda installs the tools and names this file.
"""

import re
import subprocess

import pytest
from tensorflow.python.framework import kernels

from benchmarks.gpu import program
from keras_gdl.native import cuda_toolchain, toolchain
from keras_gdl.ops.spline import gpu
from tests.support import run_python


@pytest.fixture(scope="module")
def built():
    return run_python("-m", "keras_gdl", "build", "--cuda").splitlines()[-1]


def dump(option, path):
    tool = cuda_toolchain.find_nvcc().path.with_name("cuobjdump")
    return toolchain.run([str(tool), option, path])


def test_the_convolution_has_the_same_types_on_the_gpu_as_on_the_cpu(built):
    gpu.load()
    registered = {"CPU": set(), "GPU": set()}
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.op.startswith("KerasGdlSplineConv"):
            [dtype] = kernel.constraint[0].allowed_values.list.type
            registered[kernel.device_type].add((kernel.op, dtype))
    assert registered["GPU"] == registered["CPU"] != set()


def test_no_cuda_symbol_is_imported_or_exported(built):
    symbols = toolchain.run(["nm", "-D", "--format=just-symbols", built]).split()
    assert any("tensorflow" in symbol for symbol in symbols)
    assert [s for s in symbols if re.search("cuda|cub", s, re.IGNORECASE)] == []


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_the_main_float32_kernels_spill_no_registers(architecture, built):
    sections = dump("--dump-resource-usage", built).split("arch = ")
    usage = "".join(s for s in sections if s.startswith(architecture))
    # Spills go to the stack. Only the gradient for pseudo keeps arrays of its own
    # there: an EdgeBasis and five sums.
    limits = {"Aggregate": 0, "MultiplyCells": 0, "DifferentiatePseudo": 352}
    for name, limit in limits.items():
        stacks = re.findall(rf"{name}IfLi\w+:\s+REG:\d+ STACK:(\d+)", usage)
        assert len(stacks) == 3 and max(map(int, stacks)) <= limit, name


def test_all_atomics_are_on_integers(built):
    atomics = set(re.findall(r"(?<=\s)(?:atom|red)\.\S+", dump("--dump-ptx", built)))
    assert atomics and all(re.search(r"\.[usb](32|64)$", name) for name in atomics)


def test_the_standalone_program_builds_and_reports_a_missing_gpu(tmp_path):
    program.build(cuda_toolchain.find_nvcc().path, "sm_90", tmp_path / "gpu_test")
    result = subprocess.run(
        [tmp_path / "gpu_test"],
        env={"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "CUDA reports: " in result.stderr
