"""A problem and its results as a folder of raw arrays.

custom_ops/tests/problem_files.h is the other side.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

_AGGREGATIONS = ("sum", "mean", "max")
# Each result, and the input whose shape it has.
_RESULTS = {
    "output": "upstream",
    "nodes": "nodes",
    "pseudo": "pseudo",
    "kernel": "kernel",
}


def write_problem(folder: Path, problem: Mapping[str, Any], dtype: str) -> None:
    """`problem` holds the arguments of `ops.spline_conv`, and `upstream`."""
    edges, dimensions = problem["pseudo"].shape
    *signals, sources, channels = problem["nodes"].shape
    targets, filters = problem["upstream"].shape[-2:]
    shape = [
        _AGGREGATIONS.index(str(problem["aggregation"])),
        *(signals or [1]),
        *(sources, targets, edges, channels, filters, problem["degree"], dimensions),
    ]
    axes = np.empty((dimensions, 2), int)
    axes[:, 0], axes[:, 1] = problem["kernel_size"], problem.get("closed", False)
    (folder / "shape").write_text(" ".join(map(str, [*shape, *axes.flat])))
    problem["edges"].astype(np.int64).tofile(folder / "edges")
    for name in _RESULTS.values():
        problem[name].astype(dtype).tofile(folder / name)


def write_finish(folder: Path, root_kernel: np.ndarray, bias: np.ndarray) -> None:
    """The further weights of a stack's layers."""
    root_kernel.astype(np.float32).tofile(folder / "root_kernel")
    bias.astype(np.float32).tofile(folder / "bias")


def read_results(
    folder: Path, problem: Mapping[str, Any], dtype: str
) -> dict[str, np.ndarray]:
    """The output, and the gradients under the names of their inputs."""
    return {
        name: np.fromfile(folder / f"result_{name}", dtype).reshape(problem[like].shape)
        for name, like in _RESULTS.items()
    }
