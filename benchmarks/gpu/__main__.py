"""Checks the CUDA kernels on this machine's GPU, and times them beside PyTorch.

Run `python -m benchmarks.gpu` in a checkout. It needs nvcc, NumPy, SciPy and PyTorch.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.gpu import program
from benchmarks.gpu.pytorch import Peers
from benchmarks.gpu.stacks import Stack
from benchmarks.workloads import WORKLOADS, Workload

STACKS = ("mesh", "cloud", "events")
# Our figures, by the names under which the program prints them.
STEPS = {
    "step_ms": "Step in TF32, ms",
    "scalar_step_ms": "In float32, ms",
    "float16_step_ms": "In float16, ms",
}
PARTS = {
    "separable_step_ms": "As a separable layer, ms",
    "plan_ms": "Plan, ms",
    "forward_ms": "Forward, ms",
    "pseudo_ms": "Gradient for pseudo, ms",
    "memory_mb": "Plan and scratch, MB",
}


def compare(binary: Path, work: Workload | Stack, device: str) -> dict[str, str]:
    """The cells of a table's row, by their headings."""
    ours, results = program.measure(binary, work)
    cells = {head: _figure(ours[n]) for n, head in (STEPS | PARTS).items() if n in ours}
    peers = Peers(work, device)
    plain, fastest = min(
        (peers.step_ms(way, results["output"]), way.__name__)
        for way in peers.plain_ways()
    )
    cells["Plain PyTorch step, ms"] = f"{_figure(plain)} ({fastest})"
    cells["Ratio"] = _figure(plain / ours["step_ms"])
    if pyg := peers.pyg():
        cells["PyG step, ms"] = _figure(peers.step_ms(pyg, results["output"]))
    return cells


def print_tables(binary: Path, names: list[str], device: str) -> None:
    stacks = [name for name in names if name in STACKS]
    for title, chosen in (("Layer", names), ("Stack", stacks)):
        for name in chosen:
            workload = WORKLOADS[name]()
            work = Stack.on(workload) if title == "Stack" else workload
            cells = compare(binary, work, device)
            if name == chosen[0]:
                print(f"\n| {title} | {' | '.join(cells)} |")
                print("| --- " * (len(cells) + 1) + "|")
            print(f"| {name} | {' | '.join(cells.values())} |", flush=True)
            torch.cuda.empty_cache()  # The program is another process.


def sanitize(binary: Path) -> bool:
    """Whether compute-sanitizer found no fault. Says so if it couldn't look."""
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        print("compute-sanitizer: NOT RUN, as it is not on the PATH")
        return True
    statuses = []
    for tool in ("memcheck", "synccheck", "racecheck"):
        print(f"compute-sanitizer {tool}:", flush=True)
        command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", str(binary)]
        statuses.append(subprocess.run(command).returncode)
    return not any(statuses)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS)
    )
    parser.add_argument("--no-sanitizer", action="store_true")
    arguments = parser.parse_args()
    nvcc = shutil.which("nvcc")
    if not nvcc:
        sys.exit("error: nvcc is not on the PATH.")
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no GPU.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "gpu_test")
        program.build(Path(nvcc).resolve(), "native", binary)
        passed = subprocess.run([binary]).returncode == 0
        if passed:
            print_tables(binary, arguments.workloads, "cuda")
        if not arguments.no_sanitizer:
            passed &= sanitize(binary)
    sys.exit(0 if passed else "error: a check failed.")


def _figure(value: float) -> str:
    return f"{value:.4g}" if math.isfinite(value) else "out of memory"


if __name__ == "__main__":
    main()
