"""Stacks: layers with root, bias and ReLU that keep a workload's number of channels."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np

from benchmarks import workloads
from benchmarks.gpu.problem_files import write_finish, write_problem
from benchmarks.workloads import STACK_DEPTH, Workload


@dataclasses.dataclass(frozen=True)
class Stack:
    """All layers have equal weights, and each its own gradients."""

    layer: Workload
    root_kernel: np.ndarray
    bias: np.ndarray
    depth: int

    @classmethod
    def on(cls, work: Workload, depth: int = STACK_DEPTH) -> Self:
        *signals, count, channels = work.nodes.shape
        layer = workloads.workload(
            (work.edges, work.pseudo, count),
            channels,
            channels,
            *(work.kernel_size, work.degree, work.aggregation, tuple(signals)),
        )
        weights = np.random.default_rng(1).standard_normal((channels + 1, channels))
        weights = (weights / channels**0.5).astype(np.float32)
        return cls(layer, weights[1:], weights[0], depth)

    def write(self, folder: Path) -> None:
        write_problem(folder, vars(self.layer), "float32")
        write_finish(folder, self.root_kernel, self.bias)


# Small enough to emulate. They have the full ones' coordinates and degrees.
REDUCED = {
    "mesh": lambda: workloads.workload(workloads.mesh(700), 64, 64),
    "cloud": lambda: workloads.workload(workloads.clouds(1, 1000, 3, 16), 32, 32),
    "wide": lambda: workloads.workload(
        workloads.triangulations(16, 20), 128, 128, aggregation="max"
    ),
}
