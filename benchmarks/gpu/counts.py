"""Counts a stack's work under emulation. Nothing is timed.

Run `python -m benchmarks.gpu.counts` in a checkout. It needs g++, and no GPU.
"""

import tempfile
from pathlib import Path

from benchmarks import floor
from benchmarks.gpu import program
from benchmarks.gpu.stacks import REDUCED, Stack
from keras_gdl.runtime import library, recipes, sources, toolchain

HEADER = """\
| Stack | Multiply-adds / floor | Requested, MB | Fetched, MB | Launches | Waits |
| --- | ---: | ---: | ---: | ---: | ---: |"""
# A call of reads.cc before each read and write, and nothing else of a sanitizer.
HOOKS = [
    "-fsanitize=kernel-address",
    "--param=asan-instrumentation-with-call-threshold=0",
    *("--param=asan-stack=0", "--param=asan-globals=0"),
]
HERE = Path(__file__).resolve().parent


def build(binary: Path) -> None:
    """gpu_test on the emulator, with the hooks in the CUDA kernels alone."""
    root = sources.ROOT
    cxx = [*toolchain.cxx(), "-std=c++17", "-O2", "-I.", "-Icustom_ops/tests/emulation"]
    inputs = [HERE / "reads.cc", *root.glob("custom_ops/tests/emulation/*.cc")]
    for source in root.glob("custom_ops/cuda/*.cu"):
        inputs.append(binary.with_suffix(f".{source.stem}.o"))
        command = [*cxx, *HOOKS, "-xc++", "-c", str(source), "-o", str(inputs[-1])]
        toolchain.run(command, root)
    commands = toolchain.Commands(
        toolchain.cxx_version(), recipes.kernel_compilers(), []
    )
    others = ["custom_ops/tests/gpu_test.cc", *library.objects(commands)]
    toolchain.run(
        [*cxx, *map(str, inputs), *others, "-pthread", "-o", str(binary)], root
    )


def row(binary: Path, stack: Stack) -> list[str]:
    counts = program.count(binary, stack)
    cells = [f"{counts['multiply_adds'] / (floor.of_stack(stack.layer) / 2):.2f}"]
    for name in ("requested", "fetched"):
        cells.append(f"{(counts[name] + counts['cub_bytes']) / 1e6:,.0f}")
    return [*cells, f"{counts['launches']:.0f}", f"{counts['waits']:.0f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        build(binary := Path(folder, "gpu_test"))
        print(HEADER)
        for title, make in REDUCED.items():
            cells = row(binary, Stack.on(make()))
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
