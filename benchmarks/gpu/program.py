"""Builds and runs custom_ops/tests/gpu_test.cc, which needs nvcc and nothing else."""

import runpy
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.gpu.problem_files import read_results, write_problem
from benchmarks.workloads import Workload

ROOT = Path(__file__).resolve().parents[2]


def build(nvcc: Path, architecture: str, program: Path) -> None:
    # Importing it as a part of keras_gdl would import TensorFlow.
    sources = SimpleNamespace(**runpy.run_path(f"{ROOT}/keras_gdl/native/sources.py"))
    compiler = [
        *(nvcc, *sources.nvcc_options("nvcc_flags.txt"), f"-arch={architecture}"),
        *("-lineinfo", "-I.", f"-L{nvcc.parents[1] / 'lib'}"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        inputs = [*sources.find("cuda/*.cu"), "custom_ops/tests/gpu_test.cc"]
        for source, flags in sources.cpu_kernels().items():
            inputs.append(f"{folder}/{len(inputs)}.o")
            host = [f"-Xcompiler={flag}" for flag in flags]
            command = [*compiler, *host, "-c", source, "-o", inputs[-1]]
            subprocess.run(command, cwd=ROOT, check=True)
        subprocess.run([*compiler, *inputs, "-o", program], cwd=ROOT, check=True)


def measure(
    program: Path, workload: Workload
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Returns figures such as `step_ms`, and the results, which match the CPU's."""
    with tempfile.TemporaryDirectory() as folder:
        write_problem(Path(folder), vars(workload), "float32")
        run = subprocess.run([program, "time", folder], capture_output=True, text=True)
        if run.returncode != 0:
            raise RuntimeError(f"The check failed:\n{run.stdout}{run.stderr}")
        results = read_results(Path(folder), vars(workload), "float32")
    pairs = [line.split("=") for line in run.stdout.splitlines() if "=" in line]
    return {name: float(value) for name, value in pairs}, results
