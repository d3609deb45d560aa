"""Builds and runs custom_ops/tests/gpu_test.cc, which needs nvcc and nothing else."""

import runpy
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks import ROOT
from benchmarks.gpu.problem_files import read_results, write_problem
from benchmarks.gpu.stacks import Stack
from benchmarks.workloads import Workload


def compiler(nvcc: Path, architecture: str) -> list[str]:
    """The command, for the folder that holds custom_ops."""
    return [
        *(str(nvcc), *_sources().nvcc_options("nvcc_flags.txt")),
        *(f"-arch={architecture}", "-lineinfo", "-I.", f"-L{nvcc.parents[1] / 'lib'}"),
    ]


def build(
    nvcc: Path, architecture: str, program: Path, objects: Mapping[str, str] = {}
) -> None:
    """`objects` stand in for the sources that are their keys."""
    sources, command = _sources(), compiler(nvcc, architecture)
    kernels = dict.fromkeys(sources.find("cuda/*.cu"), ()) | sources.cpu_kernels()
    with tempfile.TemporaryDirectory() as folder:
        inputs = ["custom_ops/tests/gpu_test.cc"]
        for source, flags in kernels.items():
            inputs.append(objects.get(source, f"{folder}/{len(inputs)}.o"))
            if source not in objects:
                host = [f"-Xcompiler={flag}" for flag in flags]
                arguments = [*host, "-c", source, "-o", inputs[-1]]
                subprocess.run([*command, *arguments], cwd=ROOT, check=True)
        subprocess.run([*command, *inputs, "-o", str(program)], cwd=ROOT, check=True)


def measure(
    program: Path, work: Workload | Stack
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Returns figures such as `step_ms`, and the results in full float32."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(work, Stack):
            work.write(folder)
            figures = run(program, "stack", folder, work.depth)
            work = work.layer
        else:
            write_problem(folder, vars(work), "float32")
            figures = run(program, "time", folder)
        return figures, read_results(folder, vars(work), "float32")


def count(program: Path, stack: Stack) -> dict[str, float]:
    """What an emulated program counts in one step."""
    with tempfile.TemporaryDirectory() as folder:
        stack.write(Path(folder))
        return run("env", "EMULATION_COUNTS=1", program, "step", folder, stack.depth)


def run(*command: object) -> dict[str, float]:
    """The figures that a program prints, as `name=value`."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"The check failed:\n{result.stdout}{result.stderr}")
    pairs = [line.split("=") for line in result.stdout.splitlines() if "=" in line]
    return {name: float(value) for name, value in pairs}


def _sources() -> SimpleNamespace:
    # Importing it as a part of keras_gdl would import TensorFlow.
    return SimpleNamespace(**runpy.run_path(f"{ROOT}/keras_gdl/runtime/sources.py"))
