"""A simulation of a training step on 32 cores. many_cores.cc has the method.

python -m benchmarks.many_cores
"""

import tempfile
from pathlib import Path

from benchmarks import ROOT, measure, workloads
from benchmarks.gpu.problem_files import write_problem
from keras_gdl.runtime import library, recipes, toolchain

CORES = 32
CASES = {
    **{name: workloads.WORKLOADS[name] for name in ("mesh", "small", "cloud", "wide")},
    "cloud of 200,000": lambda: workloads.workload(
        workloads.clouds(1, 200_000, 3, 16), 32, 32
    ),
}


def build(program: str) -> None:
    """With the very objects that the op has."""
    cxx = toolchain.cxx()
    kernels = toolchain.Commands(
        toolchain.cxx_version(), recipes.kernel_compilers(), cxx
    )
    source = str(ROOT / "benchmarks" / "many_cores.cc")
    objects = map(str, library.objects(kernels))
    toolchain.run(
        [*cxx, "-std=c++17", "-O1", f"-I{ROOT}", source, *objects, "-o", program]
    )


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        build(program := f"{folder}/many_cores")
        for name, make in CASES.items():
            write_problem(Path(folder), vars(make()), "float32")
            one, many = map(float, toolchain.run([program, folder, str(CORES)]).split())
            rows.append(
                [name, f"{one * 1e3:.1f}", f"{many * 1e3:.1f}", f"{one / many:.1f}×"]
            )
    header = ["", "One thread, ms", f"{CORES} simulated cores, ms", "Gain"]
    print(measure.machine(), measure.table(header, rows), sep="\n\n")


if __name__ == "__main__":
    main()
