"""Holds the native op on one device to the portable path on the CPU."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from keras_gdl.ops.spline import native, portable
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Problem

# Type, channels, filters, spline and aggregation. They reach every CUDA kernel.
_CASES = (
    ("float32", 40, 12, Spline((3, 3, 3), 1, (False,) * 3), "mean"),
    ("float32", 12, 3, Spline((4, 3), 2, (False, True)), "max"),
    ("float32", 3, 40, Spline((5,), 3, (False,)), "sum"),
    ("float64", 20, 5, Spline((3, 4), 1, (True, False)), "mean"),
)
_TOLERANCES = {"float32": 1e-4, "float64": 1e-10}
_NODES = 50
# More than CUB sorts in a single block.
_EDGES = 6000
_FLOATS = ("nodes", "pseudo", "kernel")


def find_fault(device: str) -> str | None:
    """Says what is wrong, in a sentence. Runs eagerly."""
    rng = np.random.default_rng(0)
    for dtype, channels, filters, spline, aggregation in _CASES:
        edges = rng.integers(_NODES - 1, size=(_EDGES, 2))
        edges[rng.random(edges.shape) < 0.2] = 0  # A hub. The last node is isolated.
        # In 64ths, float32 holds the inputs exactly, and their knot cells too.
        nodes, kernel, upstream = (
            rng.integers(-64, 64, shape) / 64
            for shape in [
                (1, _NODES, channels),
                (spline.control_points, channels, filters),
                (1, _NODES, filters),
            ]
        )
        pseudo = rng.integers(65, size=(_EDGES, spline.dimensions)) / 64
        problem = Problem(nodes, edges, pseudo, kernel, _NODES, spline, aggregation)
        with tf.device("/CPU:0"):
            expected = _solve(portable.convolve, problem, upstream, "float64")
        try:
            with tf.device(device):
                results = _solve(native.convolve, problem, upstream, dtype)
            if fault := _compare(results, expected, device, _TOLERANCES[dtype]):
                return f"under {aggregation} aggregation in {dtype}, {fault}."
        except tf.errors.OpError as error:
            return f"{error.message.rstrip('.')}."
    return None


def _solve(
    convolve: Callable[[Problem], tf.Tensor],
    problem: Problem,
    upstream: np.ndarray,
    dtype: str,
) -> dict[str, tf.Tensor]:
    floats = {name: tf.constant(getattr(problem, name), dtype) for name in _FLOATS}
    with tf.GradientTape() as tape:
        tape.watch(floats)
        output = convolve(problem._replace(edges=tf.constant(problem.edges), **floats))
    gradients = tape.gradient(output, floats, tf.constant(upstream, dtype))
    return {"output": output, **{f"gradient for {n}": gradients[n] for n in _FLOATS}}


def _compare(
    results: dict[str, tf.Tensor],
    expected: dict[str, tf.Tensor],
    device: str,
    tolerance: float,
) -> str | None:
    for name, result in results.items():
        if not result.device.endswith(device):
            return f"the {name} was computed on {result.device}"
        right = expected[name].numpy()
        error = np.abs(result.numpy() - right).max() / np.abs(right).max()
        if not error <= tolerance:
            return f"the {name} has a relative error of {error:.2g}"
    return None
