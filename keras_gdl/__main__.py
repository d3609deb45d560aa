"""`python -m keras_gdl info` says what runs and why; `build` compiles ahead of time."""

import argparse
import sys

import keras
import tensorflow as tf

import keras_gdl
from keras_gdl.ops.spline import gpu
from keras_gdl.runtime import cache, cuda_toolchain, library, paths, recipes, toolchain


def info() -> None:
    print(f"keras-gdl {keras_gdl.__version__}")
    print(f"TensorFlow {tf.__version__}, Keras {keras.__version__}")
    print(f"KERAS_GDL_KERNELS: {paths.mode()}")
    print(f"Cache: {cache.folder()}")
    print(f"GPUs: {', '.join(paths.gpus()) or 'none that TensorFlow can use'}")
    devices = "CPU and GPU" if paths.gpus() else "CPU"
    if paths.mode() == "portable":
        print(f"{devices}: portable, as KERAS_GDL_KERNELS asks")
    elif cause := paths.obstacle() or gpu.obstacle():
        outcome = "portable" if paths.mode() == "auto" else "fails"
        print(f"{devices}: {outcome}. {cause}")
    else:
        print(f"CPU: native, {library.build(recipes.tensorflow_cpu())}")
        if paths.gpus():
            print(
                f"GPU: native, self-checked, {library.build(cuda_toolchain.recipe())}"
            )
            for dtype in ("float32", "float16", "bfloat16"):
                state = gpu.tensor_core_fault(dtype) or "used where the GPU has them"
                print(f"Tensor cores for {dtype}: {state}")


def build(cuda: bool) -> None:
    if cuda:
        gpu.load()
    library.load()
    print(library.build(cuda_toolchain.recipe() if cuda else recipes.tensorflow_cpu()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m keras_gdl")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="say which implementation runs, and why")
    builder = commands.add_parser(
        "build", help="compile the native op, and print its path"
    )
    builder.add_argument(
        "--cuda", action="store_true", help="compile the GPU kernels too; needs no GPU"
    )
    builder.add_argument(
        "--onnxruntime",
        action="store_true",
        help="compile the library for onnxruntime instead",
    )
    arguments = parser.parse_args()
    try:
        if arguments.command == "info":
            info()
        elif not arguments.onnxruntime:
            build(arguments.cuda)
        elif arguments.cuda:
            print(library.build(cuda_toolchain.onnxruntime_recipe()))
        else:
            print(library.for_onnxruntime())
    except (toolchain.BuildError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
