import dataclasses
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from keras_gdl.native import library, toolchain
from tests.support import finish, run_python, start_python

RUN_TWICE = """
import warnings
warnings.simplefilter("always")
from tests.support import ramp_feed, ramp_layer
for _ in range(2):
    print(ramp_layer()(**ramp_feed()).numpy().ravel().tolist())
"""


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """A recipe that compiles at once, and a cache of its own."""
    sources = tmp_path / "custom_ops"
    sources.mkdir()
    (sources / "one.cc").write_text("int one() { return 1; }")
    monkeypatch.setattr(toolchain, "SOURCES", sources)
    monkeypatch.setenv("KERAS_GDL_CACHE", str(tmp_path / "cache"))
    compilers = {"one.cc": [*toolchain.cxx(), "-fPIC"]}
    return toolchain.Recipe("cpu", "machine", compilers, toolchain.cxx())


def test_concurrent_builds_compile_once(recipe, capsys):
    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        paths = set(
            pool.map(lambda _: (barrier.wait(), library.build(recipe))[1], range(4))
        )
    assert len(paths) == 1
    assert capsys.readouterr().err.count("compiling") == 1


@pytest.mark.parametrize("kept", [None, 0, 1000])
def test_a_missing_empty_or_truncated_library_is_rebuilt(recipe, kept):
    path = library.build(recipe)
    whole = path.read_bytes()
    path.unlink() if kept is None else path.write_bytes(whole[:kept])
    assert library.build(recipe).read_bytes() == whole


def test_all_that_decides_the_library_is_in_its_key(recipe, monkeypatch):
    flags = {"one.cc": [*recipe.compilers["one.cc"], "-O1"]}
    paths = [
        library.build(recipe),
        library.build(dataclasses.replace(recipe, machine="another")),
        library.build(dataclasses.replace(recipe, compilers=flags)),
    ]
    monkeypatch.setattr(library.tf, "__version__", "2.99.0")
    paths.append(library.build(recipe))
    (toolchain.SOURCES / "one.cc").write_text("int one() { return 2; }")
    paths.append(library.build(recipe))
    assert len(set(paths)) == 5


def test_the_cpu_library_is_rebuilt_for_its_own_files_alone(tmp_path, monkeypatch):
    sources = shutil.copytree(toolchain.SOURCES, tmp_path / "custom_ops")
    monkeypatch.setattr(toolchain, "SOURCES", sources)
    recipe = toolchain.cpu_recipe()
    included = toolchain.run(
        [*toolchain.cxx(), "-MM", "-MG", "-I..", *recipe.compilers], sources
    )
    included = {(sources / name).resolve() for name in included.split()}
    for path in [*sources.rglob("*.h"), *sources.rglob("*.c[cu]")]:
        before = library._key(recipe)
        path.write_text(path.read_text() + "\n")
        assert (library._key(recipe) != before) == (path in included), path


def test_a_compiler_error_is_quoted(recipe):
    (toolchain.SOURCES / "one.cc").write_text("#error out of order")
    with pytest.raises(toolchain.BuildError, match="out of order"):
        library.build(recipe)


def test_an_unwritable_cache_names_the_cure(recipe, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KERAS_GDL_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(toolchain.BuildError, match="Set KERAS_GDL_CACHE"):
        library.build(recipe)


def test_a_killed_build_is_redone(tmp_path):
    process = start_python("-m", "keras_gdl", "build", KERAS_GDL_CACHE=tmp_path)
    while not list(tmp_path.glob("*/build-*")):
        assert process.poll() is None
        time.sleep(0.05)
    os.kill(process.pid, signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    printed = run_python("-m", "keras_gdl", "build", KERAS_GDL_CACHE=tmp_path)
    assert [printed.splitlines()[-1]] == list(map(str, tmp_path.glob("*/*.so")))
    assert not list(tmp_path.glob("*/build-*"))


def test_without_a_compiler_auto_warns_once_and_native_raises():
    auto, native, info = (
        start_python(*arguments, CXX="no-such-compiler", KERAS_GDL_KERNELS=mode)
        for mode, arguments in [
            ("auto", ("-c", RUN_TWICE)),
            ("native", ("-c", RUN_TWICE)),
            ("auto", ("-m", "keras_gdl", "info")),
        ]
    )
    output, errors = finish(auto)
    assert output.splitlines() == ["[0.0, 15.0]"] * 2
    assert errors.count("`no-such-compiler` was not found. Install g++") == 1
    assert "KERAS_GDL_KERNELS=native, but" in finish(native, 1)[1]
    assert "CPU: portable. The C++ compiler" in finish(info)[0]


def test_importing_compiles_nothing_and_loads_no_optional_package(tmp_path):
    program = """
import sys, keras
before = set(sys.modules)
import keras_gdl
optional = {"matplotlib", "networkx", "onnxruntime", "skimage", "torch"}
print(sorted(optional & set(sys.modules) - before))
"""
    assert run_python("-c", program, KERAS_GDL_CACHE=tmp_path) == "[]\n"
    assert not list(tmp_path.iterdir())
