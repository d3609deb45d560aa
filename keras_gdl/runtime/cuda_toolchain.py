"""Finds nvcc, and gives the commands that make the libraries with GPU kernels."""

import dataclasses
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from keras_gdl.runtime import recipes, sources, toolchain
from keras_gdl.runtime.toolchain import BuildError, Commands, Recipe

_CURE = (
    "Name a CUDA 12 or 13 toolkit in CUDA_HOME, and a host compiler that it supports "
    "in NVCC_CCBIN, then run `python -m keras_gdl build --cuda`."
)

# Compute capabilities, as 75 for 7.5, and the first nvcc that knows each. Machine code
# serves all of its major version from its own minor one on.
_ARCHITECTURES = {75: (12, 0), 80: (12, 0), 90: (12, 0), 100: (12, 8), 120: (12, 8)}
_SELDOM_USED = {70: (12, 0), 110: (13, 0)}


class Nvcc(NamedTuple):
    path: Path
    version: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


def find_nvcc() -> Nvcc:
    """The first nvcc 12 or 13 under CUDA_HOME, on the PATH or in the `gpu` extra."""
    unfit = ""
    for path in _candidates():
        printed = toolchain.run([str(path), "--version"], cure=_CURE)
        version = re.search(r"\bV(\d+\.[\d.]+)", printed)
        nvcc = Nvcc(path, version[1] if version else "0")
        if nvcc.major in (12, 13):
            return nvcc
        unfit += f" {path} is version {nvcc.version}."
    raise BuildError(
        f"The CUDA compiler nvcc 12 or 13 was not found.{unfit} Install keras-gdl's "
        "`gpu` extra, or name a CUDA toolkit in CUDA_HOME."
    )


def recipe() -> Recipe:
    adapters = sources.find("tensorflow/gpu_*.cc")

    def commands() -> Commands:
        kernels = kernel_commands()
        compilers = dict.fromkeys(adapters, recipes.tensorflow_compiler())
        return dataclasses.replace(
            kernels,
            compilers=kernels.compilers | compilers,
            hosts=[recipes.TENSORFLOW_LIBRARY],
        )

    files = [*sources.find("cuda/*.cu"), *adapters]
    return Recipe("cuda", recipes.tensorflow_build(), files, commands)


def onnxruntime_recipe() -> Recipe:
    """The library for the CPU, with the convolution for the CUDA provider too."""
    on_cpu, adapters = recipes.onnxruntime_cpu(), sources.find("onnxruntime/cuda/*.cc")

    def commands() -> Commands:
        kernels = kernel_commands()
        compilers = dict.fromkeys(adapters, recipes.onnxruntime_compiler())
        flags = [
            flag.replace("-Wl,", "-Xlinker=") if "," in flag else f"-Xcompiler={flag}"
            for flag in recipes.SELF_CONTAINED
        ]
        return dataclasses.replace(
            kernels,
            compilers=kernels.compilers | compilers | on_cpu.commands().compilers,
            linker=[*kernels.linker, *flags],
        )

    files = [*sources.find("cuda/*.cu"), *adapters, *on_cpu.sources]
    return Recipe("onnxruntime_cuda", "", files, commands)


def kernel_commands() -> Commands:
    nvcc = find_nvcc()
    kernels = [
        str(nvcc.path),
        *sources.nvcc_options("nvcc_flags.txt"),
        *architecture_flags(nvcc, _present_gpus()),
        "--threads=4",
        "-Xcompiler=-fPIC,-fvisibility=hidden",
    ]
    settings = [os.environ.get(f"NVCC_{n}") for n in ("CCBIN", "APPEND_FLAGS")]
    return Commands(
        versions=toolchain.cxx_version(),
        nvcc=repr((nvcc.version, settings)),
        compilers=dict.fromkeys(sources.find("cuda/*.cu"), kernels),
        linker=[
            str(nvcc.path),
            "--no-device-link",
            "--cudart=static",
            # nvcc looks in lib64, and NVIDIA's wheels have lib.
            f"-L{nvcc.path.parents[1] / 'lib'}",
            # The framework has a CUDA runtime of its own, to which ours must not bind.
            "-Xlinker=--exclude-libs=ALL",
        ],
        cure=_CURE,
    )


def architecture_flags(nvcc: Nvcc, present: Sequence[int]) -> list[str]:
    """Machine code for the GPUs that are present, or without any for all common ones.

    A newer GPU gets PTX, which only a driver as new as nvcc compiles.
    """
    release = tuple(map(int, nvcc.version.split(".")[:2]))
    firsts = _ARCHITECTURES | _SELDOM_USED
    oldest = 70 if nvcc.major == 12 else 75
    known = [a for a, first in firsts.items() if first <= release and a >= oldest]
    chosen = {max([oldest, *(a for a in known if a <= gpu)]) for gpu in present}
    *_, newest = numbers = sorted(chosen or _ARCHITECTURES.keys() & set(known))
    flags = [f"-gencode=arch=compute_{a},code=sm_{a}" for a in numbers]
    return [*flags, f"-gencode=arch=compute_{newest},code=compute_{newest}"]


def _present_gpus() -> list[int]:
    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    found = (each.get("compute_capability") for each in details)
    return [10 * major + minor for major, minor in filter(None, found)]


def _candidates() -> Iterator[Path]:
    home = os.environ.get("CUDA_HOME")
    searches: list[str | Path] = [
        *([Path(home, "bin")] if home else []),
        os.environ.get("PATH", ""),
        *(Path(packages, "nvidia", "cu13", "bin") for packages in sys.path),
    ]
    for search in searches:
        if found := shutil.which("nvcc", path=search):
            # nvcc finds its other parts beside the path by which it is called.
            yield Path(found).resolve()
