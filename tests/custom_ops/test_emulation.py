"""Runs the CUDA kernels' own source on the CPU, under ASan and UBSan."""

import os
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import workloads
from benchmarks.gpu import program
from benchmarks.gpu.problem_files import read_results, write_problem
from keras_gdl.native import sources
from tests.custom_ops import programs
from tests.ops.spline.problems import FLOATS, output_and_gradients, random_problem
from tests.support import ROOT, reference_cases

CASES = reference_cases("spline_conv")
BARRIERS = [
    f"{path.name}:{number}"
    for path in sorted((ROOT / "custom_ops" / "cuda").iterdir())
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if re.search(r"__sync(threads|warp)\(\)", line)
]
FLAGS = ["-Icustom_ops/tests/emulation", "-Wno-unknown-pragmas", *programs.WARNINGS]


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    kernels = [*FLAGS, "-O2", *programs.SANITIZERS, "-xc++"]
    options = {
        **dict.fromkeys(sources.find("cuda/*.cu"), kernels),
        "custom_ops/tests/gpu_test.cc": [*FLAGS, "-O1"],
        **dict.fromkeys(sources.find("tests/emulation/*.cc"), (*FLAGS, "-O2")),
    }
    program = tmp_path_factory.mktemp("emulation") / "gpu_test"
    return programs.build(program, options, link_flags=programs.SANITIZERS)


def run(*command, **environment):
    return subprocess.run(
        command,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=900,
    )


def solve(emulated, problem, folder):
    write_problem(folder, problem, "float64")
    result = run(emulated, "solve", folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return read_results(folder, problem, "float64")


def test_the_built_in_problems_match_the_reference(emulated):
    result = run(emulated)
    assert result.returncode == 0, result.stdout + result.stderr
    passed, _, total, *_ = result.stdout.split()
    assert passed == total != "0"


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch_geometric(name, emulated, tmp_path):
    case = CASES[name]
    results = solve(emulated, case, tmp_path)
    assert_allclose(results["output"], case["output"], rtol=0, atol=1e-9)
    for key in FLOATS:
        assert_allclose(results[key], case[f"grad_{key}"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_the_op_on_random_problems(seed, emulated, tmp_path):
    problem = random_problem(seed)
    signals, filters = problem["nodes"].shape[:-2], problem["kernel"].shape[-1]
    shape = (*signals, problem["num_targets"], filters)
    upstream = np.random.default_rng(seed).normal(size=shape)
    results = solve(emulated, {**problem, "upstream": upstream}, tmp_path)
    for name, expected in output_and_gradients(problem, upstream).items():
        assert_allclose(results[name], expected, rtol=0, atol=1e-9, err_msg=name)


@pytest.fixture(scope="module")
def sound_problem(emulated, tmp_path_factory):
    """A problem that takes each loop more than once, and passes with all barriers."""
    folder = tmp_path_factory.mktemp("problem")
    workload = workloads.workload(workloads.mesh(16), 20, 3, 3, signals=(2,))
    solve(emulated, vars(workload), folder)
    return folder


@pytest.mark.parametrize("barrier", BARRIERS)
def test_a_missing_barrier_is_noticed(barrier, emulated, sound_problem):
    result = run(
        emulated,
        "solve",
        sound_problem,
        EMULATION_SKIP_BARRIER=barrier,
        ASAN_OPTIONS="symbolize=0",
    )
    assert result.returncode != 0
    signs = "the same bits|AddressSanitizer|runtime error|threads wait at both"
    assert re.search(signs, result.stdout + result.stderr)


def test_the_benchmark_checks_and_times_a_workload(emulated):
    geometry = workloads.triangulations(1, 6)
    workload = workloads.workload(geometry, 2, 3, kernel_size=2, aggregation="max")
    figures, results = program.measure(emulated, workload)
    assert set(figures) == {"forward_ms", "step_ms", "pseudo_ms", "scratch_mb"}
    problem = dict(vars(workload))
    upstream = problem.pop("upstream")
    for name, expected in output_and_gradients(problem, upstream).items():
        assert_allclose(results[name], expected, atol=1e-4)


def test_a_truncated_problem_is_named(emulated, tmp_path):
    write_problem(tmp_path, next(iter(CASES.values())), "float32")
    result = run(emulated, "solve", tmp_path)
    assert result.returncode == 2
    assert f"{tmp_path}/nodes must hold" in result.stderr
