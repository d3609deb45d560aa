"""Tests of the compiled GPU code. They need nvcc with cuobjdump beside it, and no GPU.

Plain `pytest` leaves them out. .ci/cuda installs the tools and names this file.
"""

import re
import subprocess

import pytest
from tensorflow.python.framework import kernels

from benchmarks.gpu import program
from keras_gdl.ops.spline import gpu
from keras_gdl.runtime import cuda_toolchain, library, recipes, toolchain
from tests.custom_ops import onnx_nodes
from tests.support import run_python


@pytest.fixture(scope="module")
def built():
    return run_python("-m", "keras_gdl", "build", "--cuda").splitlines()[-1]


def dump(*arguments):
    tool = cuda_toolchain.find_nvcc().path.with_name("cuobjdump")
    return toolchain.run([str(tool), *arguments])


def test_the_convolution_has_the_same_types_on_the_gpu_as_on_the_cpu(built):
    gpu.load()
    registered = {"CPU": set(), "GPU": set()}
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.op.startswith(("KerasGdlSplineConv", "KerasGdlSplineGpuPlan")):
            dtypes = [each.allowed_values.list.type[0] for each in kernel.constraint]
            registered[kernel.device_type].add((kernel.op, *dtypes))
    assert registered["GPU"] == registered["CPU"] != set()


def test_no_cuda_symbol_is_imported_or_exported(built):
    symbols = toolchain.run(["nm", "-D", "--format=just-symbols", built]).split()
    assert any("tensorflow" in symbol for symbol in symbols)
    assert [s for s in symbols if re.search("cuda|cub", s, re.IGNORECASE)] == []


@pytest.mark.parametrize(
    "architecture", ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
)
def test_no_kernel_spills_registers(architecture, built):
    sections = dump("--dump-resource-usage", built).split("arch = ")
    usage = "".join(s for s in sections if s.startswith(architecture))
    # Spills go to the stack.
    stacks = dict(re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\d+)", usage))
    assert len([name for name in stacks if re.search("MultiplyR", name)]) == 19
    assert [name for name, size in stacks.items() if size != "0"] == []


@pytest.mark.parametrize(
    ("architecture", "instructions"),
    [
        ("sm_75", {"__half": "F32"}),
        *(
            (name, {"__half": "F32", "__nv_bfloat16": "F32.BF16", "float": "F32.TF32"})
            for name in ("sm_80", "sm_90", "sm_120")
        ),
    ],
)
def test_the_tensor_products_alone_use_tensor_cores(architecture, instructions, built):
    """`instructions` has the types of HMMA, by the type of the product."""
    code = dump("--dump-sass", f"--gpu-architecture={architecture}", built)
    found = []
    for function in code.split("Function : ")[1:]:
        name = toolchain.run(["c++filt", function.split(maxsplit=1)[0]])
        product = re.search(r"TensorProduct<(\w+)>", name)
        expected = instructions.get(product[1]) if product else None
        assert set(re.findall(r"HMMA\.\d+\.(\S+)", function)) == {expected} - {None}
        found += [product[1]] if expected else []
    # The forward product, and those for the two gradients.
    assert sorted(found) == sorted(3 * list(instructions))


def test_all_atomics_are_on_integers(built):
    atomics = set(re.findall(r"(?<=\s)(?:atom|red)\.\S+", dump("--dump-ptx", built)))
    assert atomics and all(re.search(r"\.[usb](32|64)$", name) for name in atomics)


def test_the_library_for_onnxruntime_stands_alone_and_serves_the_cpu_too(built):
    command = ("-m", "keras_gdl", "build", "--onnxruntime", "--cuda")
    path = run_python(*command).splitlines()[-1]
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", toolchain.run(["readelf", "-d", path]))
    assert set(needed) <= {"libc", "libm", "libpthread", "libdl", "librt", "ld"}
    symbols = toolchain.run(["nm", "-D", "--format=just-symbols", path]).split()
    assert [s for s in symbols if re.search("cuda|cub", s, re.IGNORECASE)] == []
    assert dump("--list-elf", path).count("sm_90") >= 2
    case = onnx_nodes.cases(0)[0]
    ours, on_cpu = (
        onnx_nodes.run(onnx_nodes.open_session(case, each), case.feed())[0]
        for each in (path, library.for_onnxruntime())
    )
    assert ours.tobytes() == on_cpu.tobytes()


def test_the_standalone_program_builds_and_reports_a_missing_gpu(tmp_path):
    # The libraries' objects spare it all kernels but one, which takes vector flags.
    commands = cuda_toolchain.kernel_commands()
    commands.compilers.update(list(recipes.kernel_compilers().items())[:-1])
    program.build(
        *(cuda_toolchain.find_nvcc().path, "sm_90", tmp_path / "gpu_test"),
        dict(zip(commands.compilers, library.objects(commands), strict=True)),
    )
    result = subprocess.run(
        [tmp_path / "gpu_test"],
        env={"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "CUDA reports: " in result.stderr
