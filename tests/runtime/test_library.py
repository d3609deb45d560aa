import dataclasses
import platform
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from keras_gdl.runtime import cuda_toolchain, library, recipes, sources, toolchain
from tests.support import finish, run_python, start_python

RUN_TWICE = """
import warnings
warnings.simplefilter("always")
from tests.support import ramp_feed, ramp_layer
for _ in range(2):
    print(ramp_layer()(**ramp_feed()).numpy().ravel().tolist())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Sources that compile at once, and a cache of their own."""
    folder = tmp_path / "custom_ops"
    (folder / "cpu" / "deep").mkdir(parents=True)
    (folder / "cpu" / "deep" / "one.h").write_text("constexpr int kOne = 1;")
    (folder / "cpu" / "one.cc").write_text(
        '#include "custom_ops/cpu/deep/one.h"\nint one() { return kOne; }'
    )
    (folder / "cpu" / "two.cc").write_text("int two() { return 2; }")
    monkeypatch.setattr(sources, "ROOT", tmp_path)
    monkeypatch.setenv("KERAS_GDL_CACHE", str(tmp_path / "cache"))
    return folder


@pytest.fixture
def recipe(folder):
    return recipes.tensorflow_cpu()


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


def test_all_that_decides_the_library_is_in_its_key(recipe, folder, monkeypatch):
    paths = [
        library.build(recipe),
        library.build(dataclasses.replace(recipe, framework="another")),
    ]
    monkeypatch.setenv("CXX", "c++ -g")
    paths.append(library.build(recipe))
    monkeypatch.setattr(platform, "machine", lambda: "another")
    paths.append(library.build(recipe))
    (folder / "cpu" / "deep" / "one.h").write_text("constexpr int kOne = 2;")
    paths.append(library.build(recipe))
    assert len(set(paths)) == 5


def test_only_the_objects_that_include_a_changed_header_are_compiled(recipe, folder):
    library.build(recipe)
    (folder / "cpu" / "deep" / "one.h").write_text("constexpr int kOne = 2;")
    library.build(recipe)
    objects = sorted(path.name for path in folder.parent.glob("cache/objects/*/*.o"))
    assert objects == ["one.o", "one.o", "two.o"]


@pytest.mark.parametrize(
    "make",
    [recipes.tensorflow_cpu, cuda_toolchain.recipe, cuda_toolchain.onnxruntime_recipe],
)
def test_the_key_covers_the_files_that_the_compiler_reads(make):
    files = make().sources
    command = [*toolchain.cxx(), "-MM", "-MG", "-I.", "-xc++", *files]
    read = toolchain.run(command, sources.ROOT).split()
    ours = {name for name in read if name.startswith("custom_ops/")}
    assert set(files) < ours <= set(sources.with_headers(files))


def test_wide_vectors_stay_in_their_own_sources_which_are_linked_last(
    folder, monkeypatch
):
    for name in ("a_avx512.cc", "deep/b_avx2.cc"):
        (folder / "cpu" / name).touch()
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    commands = recipes.kernel_compilers().values()
    widths = [{"-mavx2", "-mavx512f", "-march=native"} & set(c) for c in commands]
    assert widths == [set(), set(), {"-mavx2"}, {"-mavx2", "-mavx512f"}]
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert set(sources.cpu_kernels().values()) == {()}


def test_a_library_outlives_its_compiler_but_not_its_sources(
    recipe, folder, monkeypatch
):
    path = library.build(recipe)
    monkeypatch.setenv("PATH", "")
    assert library.build(recipe) == path
    (folder / "cpu" / "two.cc").write_text("int two() { return 3; }")
    with pytest.raises(toolchain.BuildError, match="was not found"):
        library.build(recipe)


def test_a_compiler_error_is_quoted(recipe, folder):
    (folder / "cpu" / "one.cc").write_text("#error out of order")
    with pytest.raises(toolchain.BuildError, match="out of order"):
        library.build(recipe)


def test_a_full_cache_is_named_and_not_blamed_on_the_compiler(
    recipe, tmp_path, monkeypatch
):
    compiler = tmp_path / "compiler"
    compiler.write_text(
        "#!/bin/sh\n"
        'case "$*" in *" -c "*) exec c++ -S -xc++ /dev/null -o - >/dev/full;; esac\n'
        'exec c++ "$@"'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(toolchain.BuildError, match="is full: No space") as caught:
        library.build(recipe)
    assert "CXX" not in str(caught.value)


def test_an_unwritable_cache_names_the_cure(recipe, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KERAS_GDL_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(toolchain.BuildError, match="Set KERAS_GDL_CACHE"):
        library.build(recipe)


def test_a_killed_build_is_redone(recipe, tmp_path):
    program = f"""
import os, pathlib, signal
from keras_gdl.runtime import library, recipes, sources
sources.ROOT = pathlib.Path({str(tmp_path)!r})
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
library.build(recipes.tensorflow_cpu())
"""
    finish(start_python("-c", program), -signal.SIGKILL)
    assert list(tmp_path.rglob("build-*"))
    assert [library.build(recipe)] == list(tmp_path.rglob("*.so"))
    assert not list(tmp_path.rglob("build-*"))


def test_an_op_that_was_built_ahead_runs_without_a_compiler():
    library.load()
    output = run_python("-c", RUN_TWICE, PATH="", KERAS_GDL_KERNELS="native")
    assert output.splitlines() == ["[0.0, 15.0]"] * 2


def test_without_a_compiler_auto_warns_once_and_native_raises(tmp_path):
    bare = {"CXX": "no-such-compiler", "KERAS_GDL_CACHE": tmp_path}
    auto, native, info = (
        start_python(*arguments, **bare, KERAS_GDL_KERNELS=mode)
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
