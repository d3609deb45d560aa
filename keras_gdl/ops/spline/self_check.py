"""Holds the native op on one device to the portable path on the CPU."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from keras_gdl.ops.spline import native, portable
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Problem

Tensors = dict[str, tf.Tensor]

# Channels, filters, spline, aggregation and the kind of layer. They reach every CUDA
# kernel of their type.
_MEAN = (72, 20, Spline((3, 3), 1, (False, True)), "mean", "full")
_MAX = (5, 3, Spline((4, 3), 2, (False, True)), "max", "full")
_SUM = (3, 70, Spline((5,), 3, (False,)), "sum", "full")
_SEPARABLE = (10, 6, Spline((3,), 1, (False,)), "mean", "separable")
_DEPTHWISE = (5, 5, Spline((4,), 1, (True,)), "max", "depthwise")
_CASES = {
    "float32": (_MEAN, _MAX, _SUM, _SEPARABLE, _DEPTHWISE),
    "float64": (_MEAN, _MAX, _SEPARABLE, _DEPTHWISE),
    "float16": (_MEAN, _SEPARABLE),
    "bfloat16": (_MEAN, _SEPARABLE),
}
TYPES = tuple(_CASES)
# TF32 has the digits of float16.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-10, "float16": 4e-3, "bfloat16": 3e-2}
# Enough for the kernel's gradient to take a control point in several runs.
_NODES = 300
# More than CUB sorts in a single block.
_EDGES = 6000


def find_fault(
    device: str, dtypes: Sequence[str] = TYPES, product: str = "scalar"
) -> str | None:
    """Says what is wrong, in a sentence. `product` is the op's attribute."""
    convolve = functools.partial(native.convolve, product=product)
    for dtype in dtypes:
        is_tf32 = dtype == "float32" and product != "scalar"
        tolerance = _TOLERANCES["float16" if is_tf32 else dtype]
        for channels, filters, spline, aggregation, kind in _CASES[dtype]:
            arrays = _draw(channels, filters, spline, kind)
            solve = functools.partial(_solve, spline, aggregation)
            with tf.device("/CPU:0"):
                expected = solve(portable.convolve, _upload(arrays, "float64"))
            # Only a trace gives the passes one plan.
            traced = tf.function(functools.partial(solve, convolve), autograph=False)
            try:
                with tf.device(device):
                    inputs = _upload(arrays, dtype)
                    results = traced.get_concrete_function(inputs)(inputs)
                if fault := _compare(results, expected, device, tolerance):
                    return f"under {aggregation} aggregation in {dtype}, {fault}."
            except tf.errors.OpError as error:
                return f"{error.message.rstrip('.')}."
    return None


def _draw(
    channels: int, filters: int, spline: Spline, kind: str
) -> dict[str, np.ndarray]:
    """In 64ths, every type holds the inputs exactly, and their knot cells too."""
    rng = np.random.default_rng(0)
    edges = rng.integers(_NODES - 1, size=(_EDGES, 2))
    edges[rng.random(edges.shape) < 0.2] = 0  # A hub. The last node is isolated.
    shapes = {
        "nodes": (1, _NODES, channels),
        "kernel": (spline.control_points, channels, filters),
        "root_kernel": (channels, filters),
        "bias": (filters,),
        "upstream": (1, _NODES, filters),
    }
    if kind != "full":
        shapes["kernel"] = spline.control_points, channels
    if kind == "separable":
        shapes["pointwise_kernel"] = channels, filters
    if kind == "depthwise":
        shapes["root_kernel"] = (channels,)
    return {
        "edges": edges,
        "pseudo": rng.integers(65, size=(_EDGES, spline.dimensions)) / 64,
        **{name: rng.integers(-64, 64, shape) / 64 for name, shape in shapes.items()},
    }


def _upload(arrays: dict[str, np.ndarray], dtype: str) -> Tensors:
    wide = "float64" if dtype == "float64" else "float32"
    types = {"edges": "int64", "nodes": dtype, "upstream": dtype}
    return {name: tf.constant(x, types.get(name, wide)) for name, x in arrays.items()}


def _solve(
    spline: Spline,
    aggregation: str,
    convolve: Callable[[Problem], tf.Tensor],
    inputs: Tensors,
) -> Tensors:
    floats = {n: x for n, x in inputs.items() if n not in ("edges", "upstream")}
    with tf.GradientTape() as tape:
        tape.watch(floats)
        output = convolve(
            Problem(
                edges=inputs["edges"],
                num_targets=_NODES,
                spline=spline,
                aggregation=aggregation,
                roots=floats["nodes"],
                activation="elu",
                **floats,
            )
        )
    gradients = tape.gradient(output, floats, inputs["upstream"])
    return {"output": output, **{f"gradient for {n}": g for n, g in gradients.items()}}


def _compare(
    results: Tensors, expected: Tensors, device: str, tolerance: float
) -> str | None:
    for name, right in expected.items():
        if not results[name].device.endswith(device):
            return f"the {name} was computed on {results[name].device}"
        difference = results[name].numpy().astype("float64") - right.numpy()
        error = np.abs(difference).max() / np.abs(right).max()
        if not error <= tolerance:
            return f"the {name} has a relative error of {error:.2g}"
    return None
