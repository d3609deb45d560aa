"""The kernels of release 0.1.0, from a folder that holds its custom_ops."""

import subprocess
from pathlib import Path

from benchmarks.commits import FIRST_RELEASE, ROOT
from benchmarks.gpu.program import compiler

KERNELS = "custom_ops/cuda/spline_conv.cu"


def extract(folder: Path) -> None:
    archive = subprocess.check_output(
        ["git", "archive", FIRST_RELEASE, "custom_ops"], cwd=ROOT
    )
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)


def build(nvcc: Path, architecture: str, program: Path, folder: Path) -> None:
    """Its own gpu_test, which reads the same files as today's."""
    sources = [KERNELS, "custom_ops/cpu/spline_conv.cc", "custom_ops/tests/gpu_test.cc"]
    command = [*compiler(nvcc, architecture), *sources, "-o", str(program)]
    subprocess.run(command, cwd=folder, check=True)
