"""The library for onnxruntime, node by node. tests/export runs whole files on it."""

import re
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl.runtime import library, toolchain
from tests.custom_ops import programs
from tests.custom_ops.onnx_nodes import cases, open_session, run
from tests.support import run_python

CASES = {case.name: case for case in reversed(cases(0))}  # The first of each name.


@pytest.fixture(scope="module")
def built():
    return library.for_onnxruntime()


def test_the_command_prints_the_path_last(built):
    printed = run_python("-m", "keras_gdl", "build", "--onnxruntime")
    assert printed.splitlines()[-1] == str(built)


def test_it_needs_only_the_c_library(built):
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", toolchain.run(["readelf", "-d", built]))
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libpthread", "ld"}


@pytest.mark.parametrize("case", cases(2, count=24_000), ids=lambda case: case.name)
def test_any_number_of_threads_and_callers_gives_the_same_bits(case, built):
    expected = run(open_session(case, built, threads=1), case.feed())
    session = open_session(case, built, threads=3)
    with ThreadPoolExecutor(4) as callers:
        for results in callers.map(lambda _: run(session, case.feed()), range(4)):
            for result, wanted in zip(results, expected, strict=True):
                assert result.tobytes() == wanted.tobytes()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("SplineConv", {"edges": [[0, -1]] * 120}, "Edge 0 has target -1"),
        ("SplineConv", {"degree": 99}, "`degree` must be between"),
        (
            "SplineConv",
            {"num_targets": 2**30, "roots": None, "root_kernel": None},
            "`num_targets` may count",
        ),
        ("EdgeCoordinates", {"edges": [[0, 1], [2, 30]]}, "Edge 1 has target 30"),
        (
            "EdgeCoordinates",
            {"edges": [[0, 1, 2]]},
            r"`edges` must have shape.*\[1, 3\]",
        ),
        ("EdgeCoordinates", {"graph_ids": [2 * 10**9] * 30}, "Row 0 of `graph_ids`"),
        ("EdgeCoordinates", {"kind": "oval"}, "`kind` must be one of.*'oval'"),
        ("GraclusClusters", {"levels": None}, "`levels` is missing"),
        ("GraclusClusters", {"num_nodes": 2**30, "graph_ids": None}, "`num_nodes` ="),
        ("ClusterPooling", {"clusters": [30] * 30}, "Row 0 of `clusters` is 30"),
        ("GraphPooling_63", {"graph_sizes": [2**30]}, "`graph_sizes` must add up"),
        ("Propagate", {"targets": [0]}, "`targets` must have one row for each edge"),
    ],
)
def test_an_error_names_its_cause(name, change, message, built):
    inputs, attributes = dict(CASES[name].inputs), dict(CASES[name].attributes)
    for key, value in change.items():
        if key in attributes:
            attributes[key] = value
        else:
            inputs[key] = None if value is None else np.array(value)
    case = CASES[name]._replace(inputs=inputs, attributes=attributes)
    with pytest.raises(Exception, match=message):
        run(open_session(case, built), case.feed())


@pytest.mark.parametrize("seed", range(6))
def test_the_convolution_equals_the_op_whatever_is_constant(seed, built):
    case = cases(seed)[0]
    given, options = case.inputs, dict(case.attributes)
    activation = keras.activations.get(options.pop("activation"))
    options["closed"] = list(map(bool, options["closed"]))
    expected = gdl.ops.spline_conv(
        *(given[name] for name in ("nodes", "edges", "pseudo", "kernel")), **options
    )
    if given["roots"] is not None:
        expected += given["roots"] @ given["root_kernel"]
    if given["bias"] is not None:
        expected += given["bias"]
    # Another count than the layer's own makes the shared plan useless to it.
    for constants, change in [
        ((), {}),
        ((), {"num_sources": np.array(31)}),
        (("kernel",), {}),
        (("kernel", "root_kernel", "bias", "edges", "pseudo"), {}),
    ]:
        session = open_session(case, built, constants=constants)
        for _ in range(2):
            [result] = run(session, case.feed() | change)
            assert_allclose(result, activation(expected), rtol=1e-5, atol=1e-5)


def test_an_empty_batch_gives_empty_results(built):
    for case in cases(1, count=0):
        first, *_ = run(open_session(case, built), case.feed())
        assert_array_equal(first, np.zeros_like(first))


def test_bad_feeds_are_clean_under_the_sanitizers(tmp_path):
    sanitized = programs.on_kernels(tmp_path, ["onnxruntime/*.cc"], True, shared=True)
    runtimes = [
        toolchain.run([*toolchain.cxx(), f"-print-file-name={name}"]).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    printed = run_python(
        *("-m", "tests.custom_ops.bad_feeds", sanitized),
        LD_PRELOAD=" ".join(runtimes),
        # Python leaks by design.
        ASAN_OPTIONS="detect_leaks=0:malloc_context_size=0:max_allocation_size_mb=100",
    )
    ran, refused = map(int, re.findall(r"\d+", printed))
    assert ran > 500 and refused > 2000
