import dataclasses
import sys

import pytest

from keras_gdl.runtime import cuda_toolchain, library, sources, toolchain


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Hides the machine's nvcc. Returns a maker of ones that can't compile."""
    folders = {
        "home": tmp_path / "home" / "bin",
        "path": tmp_path / "path",
        "extra": tmp_path / "packages" / "nvidia" / "cu13" / "bin",
    }
    monkeypatch.setenv("CXX", toolchain.cxx()[0])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(folders["path"]))
    monkeypatch.setenv("KERAS_GDL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", [str(tmp_path / "packages")])

    def install(place, version):
        folders[place].mkdir(parents=True, exist_ok=True)
        path = folders[place] / "nvcc"
        path.write_text(
            "#!/bin/sh\n"
            f'[ "$1" = --version ] && echo "release, V{version}" && exit\n'
            "echo unsupported GNU version >&2; exit 1\n"
        )
        path.chmod(0o755)
        return path

    return install


def test_cuda_home_comes_before_the_path_and_that_before_the_extra(install):
    for place, version in [
        ("extra", "13.0.88"),
        ("path", "12.4.131"),
        ("home", "13.1.0"),
    ]:
        path = install(place, version)
        assert cuda_toolchain.find_nvcc() == (path, version)


def test_an_nvcc_of_another_version_is_named_and_passed_over(install):
    old = install("path", "11.5.119")
    with pytest.raises(toolchain.BuildError, match=f"{old} is version 11.5.119.*`gpu`"):
        cuda_toolchain.find_nvcc()
    path = install("extra", "13.0.88")
    assert cuda_toolchain.find_nvcc().path == path


def test_a_compiler_error_is_quoted_with_the_cure_for_nvcc(install):
    install("path", "12.4.131")
    commands = cuda_toolchain.recipe().commands()
    kernels = {s: commands.compilers[s] for s in sources.find("cuda/*.cu")}
    with pytest.raises(toolchain.BuildError, match=r"(?s)GNU version.*NVCC_CCBIN"):
        library.objects(dataclasses.replace(commands, compilers=kernels))


def test_nvcc_and_its_host_compiler_are_in_the_key(install, monkeypatch):
    keys = set()
    for version, compiler in [("13.0.88", "a"), ("13.1.0", "a"), ("13.1.0", "b")]:
        install("path", version)
        monkeypatch.setenv("NVCC_CCBIN", compiler)
        keys.add(cuda_toolchain.recipe().commands().nvcc)
    assert len(keys) == 3


@pytest.mark.parametrize(
    ("version", "present", "expected"),
    [
        ("13.2.1", [], [75, 80, 90, 100, 120]),
        ("12.4.131", [], [75, 80, 90]),
        ("13.2.1", [120], [120]),
        ("13.2.1", [103, 86, 89, 110], [80, 100, 110]),
        ("12.4.131", [70, 120], [70, 90]),
        ("13.2.1", [130], [120]),
    ],
)
def test_machine_code_is_for_the_gpus_that_are_present(version, present, expected):
    nvcc = cuda_toolchain.Nvcc(None, version)
    *machine, ptx = cuda_toolchain.architecture_flags(nvcc, present)
    assert [int(flag.rpartition("sm_")[2]) for flag in machine] == expected
    assert ptx.endswith(f"code=compute_{expected[-1]}")
