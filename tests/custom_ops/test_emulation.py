"""Runs the CUDA kernels' own source on the CPU, under ASan and UBSan."""

import dataclasses
import os
import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import floor, workloads
from benchmarks.gpu import program
from benchmarks.gpu.problem_files import read_results, write_problem
from benchmarks.gpu.stacks import REDUCED, Stack
from keras_gdl.runtime import library, recipes, toolchain
from tests.custom_ops import programs
from tests.ops.spline.problems import FLOATS, output_and_gradients, random_problem
from tests.support import ROOT, reference_cases, run_python

CASES = reference_cases("spline_conv")
BARRIERS = [
    f"{path.name}:{number}"
    for path in sorted((ROOT / "custom_ops" / "cuda").iterdir())
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if re.search(r"__sync(threads|warp)\(\)", line)
]
FLAGS = [*programs.EMULATION, *programs.WARNINGS, "-O1"]


def build_gpu_test(folder, sanitizers):
    options = programs.emulated_kernels(sanitizers)
    options["custom_ops/tests/gpu_test.cc"] = FLAGS
    return programs.build(folder / "gpu_test", options, link_flags=sanitizers)


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    return build_gpu_test(tmp_path_factory.mktemp("emulation"), programs.SANITIZERS)


@pytest.fixture(scope="module")
def unsanitized(tmp_path_factory):
    return build_gpu_test(tmp_path_factory.mktemp("emulation"), [])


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
def test_agrees_with_the_op_on_random_problems(seed, emulated, unsanitized, tmp_path):
    problem, binary = random_problem(seed), emulated if seed < 20 else unsanitized
    signals, filters = problem["nodes"].shape[:-2], problem["kernel"].shape[-1]
    shape = (*signals, problem["num_targets"], filters)
    upstream = np.random.default_rng(seed).normal(size=shape)
    results = solve(binary, {**problem, "upstream": upstream}, tmp_path)
    for name, expected in output_and_gradients(problem, upstream).items():
        assert_allclose(results[name], expected, rtol=0, atol=1e-9, err_msg=name)


@pytest.fixture(scope="module")
def sound_problem(emulated, tmp_path_factory):
    """A problem that takes each loop more than once, and passes with all barriers."""
    folder = tmp_path_factory.mktemp("problem")
    workload = workloads.workload(workloads.mesh(40), 40, 20, 2, signals=(2,))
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


def test_the_benchmark_checks_and_times_a_workload(unsanitized):
    geometry = workloads.triangulations(1, 6)
    workload = workloads.workload(geometry, 2, 3, kernel_size=2, aggregation="max")
    figures, results = program.measure(unsanitized, workload)
    assert {"step_ms", "separable_step_ms", "plan_ms", "memory_mb"} < set(figures)
    problem = dict(vars(workload))
    upstream = problem.pop("upstream")
    for name, expected in output_and_gradients(problem, upstream).items():
        assert_allclose(results[name], expected, atol=1e-4)


def test_the_benchmark_times_a_stack(unsanitized):
    stack = Stack.on(
        workloads.workload(workloads.triangulations(1, 6), 3, 3, 2), depth=2
    )
    figures, results = program.measure(unsanitized, stack)
    assert set(figures) == {"step_ms", "scalar_step_ms", "float16_step_ms"}
    problem = dict(vars(stack.layer))
    del problem["upstream"]
    for _ in range(stack.depth):
        output = output_and_gradients(problem)["output"] + stack.bias
        problem["nodes"] = np.maximum(output + problem["nodes"] @ stack.root_kernel, 0)
    assert_allclose(results["output"], problem["nodes"], atol=1e-4)


@pytest.mark.parametrize("name", REDUCED)
def test_multiply_adds_stay_near_the_floor(name, unsanitized):
    # Every layer of a stack does as many, and so does every 16 by 16 of its matrices.
    work = REDUCED[name]()
    stack = Stack.on(dataclasses.replace(work, nodes=work.nodes[:, :16]), depth=1)
    counted = program.count(unsanitized, stack)["multiply_adds"]
    assert 1 <= counted / (floor.of_layer(stack.layer) / 2) <= 1.5


@pytest.mark.parametrize(("architecture", "has_tf32"), [("75", False), ("80", True)])
def test_six_layers_wait_once_on_old_and_new_gpus(
    architecture, has_tf32, emulated, monkeypatch
):
    monkeypatch.setenv("EMULATION_ARCHITECTURE", architecture)
    stack = Stack.on(workloads.workload(workloads.mesh(16), 3, 3), depth=6)
    counts = program.count(emulated, stack)
    assert counts["waits"] == 1
    assert (counts["multiply_adds"] > 0) == has_tf32


def test_tensorflow_trains_on_the_emulated_kernels():
    adapter = [*recipes.tensorflow_compiler(), "-O0", *programs.EMULATION]
    compilers = programs.compilers_for(programs.emulated_kernels())
    compilers["custom_ops/tests/tensorflow/emulated.cc"] = adapter
    commands = toolchain.Commands(
        toolchain.cxx_version(),
        compilers,
        toolchain.cxx(),
        [recipes.TENSORFLOW_LIBRARY],
    )
    built = library.build(
        toolchain.Recipe(
            "emulated", recipes.tensorflow_build(), list(compilers), lambda: commands
        )
    )
    script = "tests/custom_ops/emulated_tensorflow.py"
    run_python("-m", "pytest", script, EMULATED_LIBRARY=built, PYTEST_ADDOPTS="")


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    options = {s: f for s, f in programs.emulated_kernels().items() if "tests/" in s}
    options["custom_ops/tests/emulation_test.cc"] = FLAGS
    return programs.build(tmp_path_factory.mktemp("emulator") / "program", options)


def test_the_emulator_rounds_to_the_narrow_formats(emulator):
    bits = np.random.default_rng(0).integers(2**32, size=30_000, dtype=np.uint32)
    ties = [bits >> n << n | 1 << n - 1 for n in (13, 16)]
    values = np.concatenate([bits, *ties]).view(np.float32)
    values = np.append(
        values[np.isfinite(values)], np.float32([np.nan, -np.inf, 65520])
    )
    printed = subprocess.check_output([emulator, "round"], input=values.tobytes())
    half, brain, tf32 = np.frombuffer(printed, np.float32).reshape(-1, 3).T
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(half, values.astype(np.float16))
        np.testing.assert_array_equal(
            brain, values.astype(ml_dtypes.bfloat16).astype("f")
        )
        step = 2.0 ** np.maximum(np.frexp(values)[1] - 11, -136)
        away = np.copysign(np.floor(np.abs(values) / step + 0.5) * step, values)
        np.testing.assert_array_equal(tf32, away.astype(np.float32))


def test_the_emulator_truncates_factors_and_sums(emulator):
    assert float.fromhex(run(emulator, "none").stdout) == 8 * (1 + 2**-10) ** 2


@pytest.mark.parametrize(
    ("fault", "architecture", "message"),
    [
        ("address", "80", "the matrix is misaligned"),
        ("stride", "80", "the stride is unfit"),
        ("bounds", "80", "the matrix leaves shared memory"),
        ("arguments", "80", "the lanes pass different arguments"),
        ("lanes", "80", "threads wait at both"),
        ("none", "75", "the GPU lacks this type"),
    ],
)
def test_the_emulator_enforces_the_rules(fault, architecture, message, emulator):
    result = run(emulator, fault, EMULATION_ARCHITECTURE=architecture)
    assert result.returncode != 0 and message in result.stderr


def test_a_truncated_problem_is_named(emulated, tmp_path):
    write_problem(tmp_path, next(iter(CASES.values())), "float32")
    result = run(emulated, "solve", tmp_path)
    assert result.returncode == 2
    assert f"{tmp_path}/nodes must hold" in result.stderr
