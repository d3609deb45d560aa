"""The op library's sources and nvcc's flags, for Bazel and for keras_gdl.native.toolchain alike.

Python reads this file too, so it holds only assignments of literals.
"""

CPU_SOURCES = ["cpu/spline_conv.cc"]

TENSORFLOW_SOURCES = [
    "tensorflow/cpu_kernels.cc",
    "tensorflow/spline_conv_ops.cc",
]

CUDA_SOURCES = ["cuda/spline_conv.cu"]

TENSORFLOW_GPU_SOURCES = ["tensorflow/gpu_kernels.cc"]

NVCC_FLAGS = ["-std=c++17", "-O3", "-DNDEBUG", "--extended-lambda"]

# Machine code serves its own major version. For newer GPUs, the driver compiles the
# last one's PTX.
CUDA_ARCHITECTURES = [
    "-gencode=arch=compute_75,code=sm_75",
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
]

GPU_TEST_SOURCES = ["tests/gpu_test.cc"]

EMULATION_SOURCES = [
    "tests/emulation/memory.cc",
    "tests/emulation/scheduler.cc",
]
