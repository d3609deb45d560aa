# The op libraries and their C++ tests. The Python package builds without Bazel.

package(default_visibility = ["//visibility:public"])

CUDA_SOURCES = glob(["custom_ops/cuda/*.cu"])

CUDA_HEADERS = glob([
    "custom_ops/*.h",
    "custom_ops/cuda/*.h",
])

CPU_HEADERS = glob([
    "custom_ops/*.h",
    "custom_ops/cpu/**/*.h",
])

CPU_FLAGS = [
    "-O3",
    "-ffp-contract=fast",
]

AVX2_FLAGS = [
    "-mavx2",
    "-mfma",
]

AVX512_FLAGS = AVX2_FLAGS + [
    "-mavx512f",
    "-mavx512dq",
    "-mavx512bw",
    "-mavx512vl",
]

config_setting(
    name = "x86_64",
    values = {"cpu": "k8"},
)

# Of an inline function the linker keeps the first copy, so each width comes before the
# wider ones, on which it depends.
cc_library(
    name = "cpu",
    srcs = glob(
        ["custom_ops/cpu/**/*.cc"],
        exclude = ["**/*_avx*.cc"],
    ),
    hdrs = CPU_HEADERS,
    copts = CPU_FLAGS,
    linkstatic = True,
    deps = [":cpu_avx2"],
    alwayslink = True,
)

[
    cc_library(
        name = "cpu_" + width,
        srcs = glob(["custom_ops/cpu/**/*_%s.cc" % width]) + CPU_HEADERS,
        copts = CPU_FLAGS + select({
            ":x86_64": flags,
            "//conditions:default": [],
        }),
        linkstatic = True,
        visibility = ["//visibility:private"],
        deps = wider,
        alwayslink = True,
    )
    for width, flags, wider in [
        ("avx2", AVX2_FLAGS, [":cpu_avx512"]),
        ("avx512", AVX512_FLAGS, []),
    ]
]

cc_binary(
    name = "keras_gdl_cpu.so",
    srcs = glob(
        ["custom_ops/tensorflow/*"],
        exclude = ["**/gpu_*"],
    ),
    copts = ["-O1"],
    linkshared = True,
    deps = [
        ":cpu",
        "@tensorflow",
    ],
)

cc_binary(
    name = "keras_gdl_onnxruntime.so",
    srcs = glob(["custom_ops/onnxruntime/*"]),
    copts = ["-fvisibility=hidden"],
    # It needs only the C library, binds to nothing in its host, and stays loaded.
    linkopts = [
        "-l:libstdc++.a",
        "-static-libgcc",
        "-pthread",
        "-Wl,--exclude-libs,ALL,-Bsymbolic,-z,nodelete,--as-needed",
    ],
    linkshared = True,
    deps = [":cpu"],
)

genrule(
    name = "cuda_archive",
    srcs = CUDA_SOURCES + CUDA_HEADERS + glob(["custom_ops/cuda/*.txt"]),
    outs = ["libspline_conv_cuda.a"],
    cmd = " ".join(
        ["$(location @cuda//:nvcc) --lib --threads=4 -I. -o $@"] +
        ["-Xcompiler=-fPIC,-fvisibility=hidden"] +
        ["$$(cat custom_ops/cuda/*.txt) -arch=$${CUDA_ARCH:-all-major}"] +
        CUDA_SOURCES,
    ),
    tags = ["manual"],
    tools = ["@cuda//:nvcc"],
)

cc_library(
    name = "cuda",
    srcs = [":cuda_archive"],
    hdrs = CUDA_HEADERS,
    linkstatic = True,
    tags = ["manual"],
    deps = ["@cuda//:runtime"],
)

cc_binary(
    name = "keras_gdl_cuda.so",
    srcs = glob([
        "custom_ops/tensorflow/*.h",
        "custom_ops/tensorflow/gpu_*.cc",
    ]) + CPU_HEADERS,
    copts = ["-O1"],
    # TensorFlow exports a CUDA runtime of its own, to which ours must not bind.
    linkopts = ["-Wl,--exclude-libs,ALL"],
    linkshared = True,
    tags = ["manual"],
    deps = [
        ":cuda",
        "@tensorflow",
    ],
)

cc_library(
    name = "test_support",
    testonly = True,
    hdrs = glob(["custom_ops/tests/*.h"]),
    linkopts = ["-pthread"],
    deps = [":cpu"],
)

cc_test(
    name = "cpu_test",
    srcs = ["custom_ops/tests/cpu_test.cc"],
    deps = [":test_support"],
)

# Needs a GPU.
cc_test(
    name = "gpu_test",
    srcs = ["custom_ops/tests/gpu_test.cc"],
    tags = [
        "local",
        "manual",
    ],
    deps = [
        ":cuda",
        ":test_support",
    ],
)

# Bazel compiles no file that ends in .cu.
genrule(
    name = "cuda_as_cc",
    srcs = CUDA_SOURCES,
    outs = ["cuda_as_cc.cc"],
    cmd = "cat $(SRCS) > $@",
)

cc_test(
    name = "emulated_gpu_test",
    srcs = glob(["custom_ops/tests/emulation/*.cc"]) + CUDA_HEADERS + [
        "custom_ops/tests/gpu_test.cc",
        ":cuda_as_cc",
    ],
    copts = ["-Wno-unknown-pragmas"],
    deps = [
        ":emulation",
        ":test_support",
    ],
)

cc_library(
    name = "emulation",
    testonly = True,
    includes = ["custom_ops/tests/emulation"],
    textual_hdrs = glob([
        "custom_ops/tests/emulation/*.h",
        "custom_ops/tests/emulation/**/*.cuh",
    ]),
)
