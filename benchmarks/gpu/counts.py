"""Counts a stack's work under emulation, beside release 0.1.0's. Nothing is timed.

Run `python -m benchmarks.gpu.counts` in a git clone. It needs g++, and no GPU.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import floor
from benchmarks.gpu import program, release
from benchmarks.gpu.stacks import REDUCED, Stack
from keras_gdl.runtime import library, recipes, sources, toolchain

HEADER = """\
| Stack | Multiply-adds over the floor's | Requested, MB | 0.1.0 | Fetched, MB | 0.1.0 \
| Launches | Waits |
| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"""
# A call of reads.cc before each read and write, and nothing else of a sanitizer.
HOOKS = [
    "-fsanitize=kernel-address",
    "--param=asan-instrumentation-with-call-threshold=0",
    *("--param=asan-stack=0", "--param=asan-globals=0"),
]
HERE = Path(__file__).resolve().parent


def build(tree: Path, others: Sequence[str], binary: Path) -> Path:
    """`tree`'s kernels on its own emulator. `others` hold a main function."""
    cxx = [*toolchain.cxx(), "-std=c++17", "-O2", "-I.", "-Icustom_ops/tests/emulation"]
    inputs = [HERE / "reads.cc", *tree.glob("custom_ops/tests/emulation/*.cc")]
    for source in tree.glob("custom_ops/cuda/*.cu"):
        inputs.append(binary.with_suffix(f".{source.stem}.o"))
        command = [*cxx, *HOOKS, "-xc++", "-c", str(source), "-o", str(inputs[-1])]
        toolchain.run(command, tree)
    toolchain.run(
        [*cxx, *map(str, inputs), *others, "-pthread", "-o", str(binary)], tree
    )
    return binary


def row(new: Path, old: Path, stack: Stack, folder: Path) -> list[str]:
    """CUB's reads count for today's kernels alone, and so do root, bias and ReLU."""
    ours = program.count(new, stack)
    stack.write(folder)
    theirs = program.run(old, folder)
    cells = [f"{ours['multiply_adds'] / (floor.of_stack(stack.layer) / 2):.2f}"]
    for name in ("requested", "fetched"):
        # Its layers share nothing, so each reads as much as the first.
        sizes = (ours[name] + ours["cub_bytes"], stack.depth * theirs[name])
        cells += [f"{size / 1e6:,.0f}" for size in sizes]
    return [*cells, f"{ours['launches']:.0f}", f"{ours['waits']:.0f}"]


def main() -> None:
    commands = toolchain.Commands(
        toolchain.cxx_version(), recipes.kernel_compilers(), []
    )
    others = ["custom_ops/tests/gpu_test.cc", *library.objects(commands)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        release.extract(folder)
        new = build(sources.ROOT, others, folder / "todays_step")
        old = build(folder, [str(HERE / "release_step.cc")], folder / "release_step")
        print(HEADER)
        for title, make in REDUCED.items():
            cells = row(new, old, Stack.on(make()), folder)
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
