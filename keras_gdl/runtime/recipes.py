"""The libraries of CPU kernels, for TensorFlow and for onnxruntime."""

import tensorflow as tf

from keras_gdl.runtime import sources
from keras_gdl.runtime.toolchain import Command, Commands, Recipe, cxx, cxx_version

TENSORFLOW_LIBRARY = "libtensorflow_framework.so.2"
_COMMON = ("-std=c++17", "-fPIC", "-fvisibility=hidden", "-DNDEBUG")
# It needs only the C library, binds to nothing in its host, and stays loaded.
SELF_CONTAINED = (
    *("-static-libstdc++", "-static-libgcc", "-pthread", "-Wl,-z,defs"),
    *("-Wl,--exclude-libs,ALL", "-Wl,-Bsymbolic", "-Wl,-z,nodelete"),
)


def tensorflow_cpu() -> Recipe:
    for_gpu = sources.find("tensorflow/gpu_*.cc")
    adapters = [s for s in sources.find("tensorflow/*.cc") if s not in for_gpu]

    def commands() -> Commands:
        compilers = dict.fromkeys(adapters, tensorflow_compiler()) | kernel_compilers()
        return Commands(cxx_version(), compilers, cxx(), hosts=[TENSORFLOW_LIBRARY])

    files = [*adapters, *sources.cpu_kernels()]
    return Recipe("cpu", tensorflow_build(), files, commands)


def onnxruntime_cpu() -> Recipe:
    adapters = sources.find("onnxruntime/*.cc")

    def commands() -> Commands:
        compilers = dict.fromkeys(adapters, onnxruntime_compiler())
        linker = [*cxx(), *SELF_CONTAINED]
        return Commands(cxx_version(), compilers | kernel_compilers(), linker)

    return Recipe("onnxruntime", "", [*adapters, *sources.cpu_kernels()], commands)


def tensorflow_build() -> str:
    return f"{tf.__version__} {tf.__git_version__}"


def tensorflow_compiler() -> Command:
    return [*cxx(), *_COMMON, "-O1", "-w", *tf.sysconfig.get_compile_flags()]


def onnxruntime_compiler() -> Command:
    return [*cxx(), *_COMMON, "-O2"]


def kernel_compilers() -> dict[str, Command]:
    return {
        source: [*cxx(), *_COMMON, "-O3", "-ffp-contract=fast", *vector_flags]
        for source, vector_flags in sources.cpu_kernels().items()
    }
