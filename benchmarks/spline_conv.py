"""SplineConv on the CPU: our three implementations beside plain TensorFlow and peers.

python -m benchmarks.spline_conv [WORKLOAD ...] [--write]
"""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from benchmarks import ROOT, contenders, floor, measure, peers, steps
from benchmarks.steps import Contender
from benchmarks.workloads import STACKS, WORKLOADS, Workload

PAGE = ROOT / "docs" / "performance.md"

CONTENDERS: dict[str, Callable[[Workload], Contender | None]] = {
    "native": contenders.ours,
    "portable": contenders.portable,
    "ONNX": contenders.onnx,
    "transform first": contenders.transform_first,
    "aggregate first": contenders.aggregate_first,
    "PyTorch": peers.pytorch,
    "Open3D": peers.open3d,
    "PyG": peers.pyg,
}
PLAIN = ("transform first", "aggregate first")
OWN_AND_PLAIN = ("native", "portable", "ONNX", *PLAIN)
MEMORY = "Peak memory of a step beyond its inputs and outputs, in MB"

# For each table, a row's cells by column.
Rows = dict[str, dict[str, Any]]


def enter(work: Workload, names: Iterable[str] = CONTENDERS) -> dict[str, Contender]:
    tf.get_logger().setLevel("ERROR")  # It mistakes the contenders for retracing.
    made = {name: CONTENDERS[name](work) for name in names}
    return {name: contender for name, contender in made.items() if contender}


def measure_times(workload: str) -> Rows:
    field = enter(work := WORKLOADS[workload]())
    expected = field["native"].forward()
    for name, contender in field.items():
        np.testing.assert_allclose(
            contender.forward(), expected, atol=1e-3, err_msg=name
        )
    functions = {name: c.step for name, c in field.items() if c.step}
    step, share = beside_the_floor(functions, floor.of_layer(work))
    forward = measure.timings({name: c.forward for name, c in field.items()})
    against = [(name, "native") for name in ("plain", "PyTorch", "Open3D")]
    rows = {
        "Training step, in milliseconds": cells(step, *against) | share,
        "Forward pass, in milliseconds": cells(
            forward, ("plain", "ONNX"), ("ONNX", "native"), *against[1:]
        ),
    }
    if workload in STACKS:
        stack = steps.stack(work)
        assert stack.step
        functions = {"native": stack.step}
        step, share = beside_the_floor(functions, floor.of_stack(work), rounds=15)
        rows["Training step of a stack, in milliseconds"] = cells(step) | share
    return rows


def beside_the_floor(
    functions: dict[str, Callable[[], Any]], operations: int, rounds: int = 5
) -> tuple[dict[str, measure.Timing], dict[str, str]]:
    times = measure.timings({**functions, "floor": floor.multiply_adds()}, rounds)
    rate = floor.OPERATIONS / times.pop("floor").seconds
    share = operations / rate / times["native"].seconds
    return times, {"GFLOP/s": f"{rate / 1e9:.0f}", "share of the floor": f"{share:.0%}"}


def cells(times: dict[str, measure.Timing], *ratios: tuple[str, str]) -> dict[str, Any]:
    """The times, of which the faster plain form stands for both, and their ratios."""
    row: dict[str, Any] = {name: t for name, t in times.items() if name not in PLAIN}
    if forms := [times[name] for name in PLAIN if name in times]:
        row["plain"] = min(forms, key=lambda timing: timing.seconds)
    for slow, fast in ratios:
        if slow in row:
            row[f"{slow} / {fast}"] = f"{row[slow].seconds / row[fast].seconds:.1f}×"
    return row


def measure_memory(workload: str) -> dict[str, str]:
    work, row = WORKLOADS[workload](), {}
    for name, contender in enter(work, OWN_AND_PLAIN).items():
        run = contender.step or contender.forward
        gradients = [work.nodes, work.kernel] if contender.step else []
        outputs = sum(array.nbytes for array in [work.upstream, *gradients]) / 1e6
        (contender.release or run)()
        peak = max(0, measure.peak_megabytes(run) - outputs)
        row[name if contender.step else f"{name}, forward"] = f"{peak:,.0f}"
    return row


def run(workload: str, memory: bool) -> Rows:
    """In new processes, as TensorFlow's pool keeps the gigabytes of the dense forms."""
    print(f"{workload}...", file=sys.stderr)
    with measure.process() as process:
        rows = process.submit(measure_times, workload).result()
    if memory:
        with (
            mock.patch.dict(os.environ, measure.UNPOOLED),
            measure.process() as process,
        ):
            rows[MEMORY] = process.submit(measure_memory, workload).result()
    for title, row in rows.items():
        print(f"  {title}:", *(f"{k} {v};" for k, v in row.items()), file=sys.stderr)
    return rows


def report(results: dict[str, Rows]) -> str:
    parts = [f"Measured on {measure.machine()}, with TensorFlow {tf.__version__}."]
    for title in dict.fromkeys(
        title for tables in results.values() for title in tables
    ):
        rows = {name: of[title] for name, of in results.items() if title in of}
        columns = max([list(row) for row in rows.values()], key=len)
        lines = [
            [name, *(row.get(c, "") for c in columns)] for name, row in rows.items()
        ]
        parts += [f"**{title}**", measure.table(["", *columns], lines)]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    parser.add_argument("--no-memory", action="store_true", help="measure times alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {sorted(unknown)}")
    results = {
        name: run(name, not arguments.no_memory)
        for name in arguments.workloads or WORKLOADS
    }
    print(text := report(results))
    if arguments.write:
        between = r"(?s)(?<=<!-- begin tables -->\n).*(?=\n<!-- end tables -->)"
        page = PAGE.read_text(encoding="utf-8")
        PAGE.write_text(re.sub(between, text, page), encoding="utf-8")


if __name__ == "__main__":
    main()
