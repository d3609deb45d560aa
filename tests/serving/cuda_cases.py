"""Writes what `cuda_kernels` needs: files of one convolution, and `emulated.so`.

That is the library of `build --onnxruntime --cuda`, on the emulated CUDA kernels.
"""

import shutil

import numpy as np

from keras_gdl.runtime import library, recipes, sources, toolchain
from tests.custom_ops import onnx_nodes, programs


def build_library():
    commands = recipes.onnxruntime_cpu().commands()
    adapters = sources.find("onnxruntime/cuda/*.cc")
    compilers = {
        **programs.compilers_for(programs.emulated_kernels()),
        **dict.fromkeys(adapters, recipes.onnxruntime_compiler()),
        **commands.compilers,
    }
    whole = toolchain.Commands(commands.versions, compilers, commands.linker)
    return library.build(
        toolchain.Recipe("emulated", "", list(compilers), lambda: whole)
    )


def write_cuda_cases(folder):
    folder.mkdir()
    shutil.copy(build_library(), folder / "emulated.so")
    for seed in range(6):
        case = onnx_nodes.cases(seed)[0]
        constants = ["kernel", "root_kernel", "pseudo", "edges"][:seed]
        (folder / f"{seed}.onnx").write_bytes(onnx_nodes.make_model(case, constants))
        np.savez(folder / f"{seed}.npz", **case.feed())
