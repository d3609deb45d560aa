"""Chooses between the native op and the portable path."""

import functools
import os
import warnings

import tensorflow as tf

from keras_gdl.arguments import check_choice
from keras_gdl.native import library
from keras_gdl.native.toolchain import BuildError
from keras_gdl.ops import tracing
from keras_gdl.ops.spline import gpu, native, portable
from keras_gdl.ops.spline.problem import Problem


def mode() -> str:
    value = os.environ.get("KERAS_GDL_KERNELS") or "auto"
    return check_choice("KERAS_GDL_KERNELS", value, ("auto", "native", "portable"))


@tracing.replaceable
def convolve(problem: Problem) -> tf.Tensor:
    if not _runs_native():
        return portable.convolve(problem)
    if not gpu.devices():
        return native.convolve(problem)
    if fault := gpu.tensor_core_fault(problem.nodes.dtype.name):
        _warn_once(f"SplineConv runs without tensor cores. {fault}")
    return native.convolve(problem, "scalar" if fault else "auto")


def is_for_gpu() -> bool:
    """Whether `convolve` will add the native op, with a GPU to run it."""
    return bool(gpu.devices()) and _runs_native()


@functools.cache
def obstacle() -> str | None:
    """What keeps the native op from running, with the cure. Tries only once."""
    try:
        library.load()
    except BuildError as error:
        return str(error)
    return None


def _runs_native() -> bool:
    # Neither XLA nor a server without this package can run a custom op.
    if mode() == "portable" or tracing.for_xla() or tracing.for_export():
        return False
    # A graph is placed after it is traced. Without GPU kernels TensorFlow would move
    # the op to the CPU in silence, so they must work wherever there is a GPU.
    cause = obstacle() or gpu.obstacle()
    if cause and mode() == "native":
        raise RuntimeError(f"KERAS_GDL_KERNELS=native, but the op can't run. {cause}")
    if cause:
        _warn_once(
            f"SplineConv runs on its slower portable path. {cause} To choose that path "
            "without this warning, set KERAS_GDL_KERNELS=portable."
        )
    return cause is None


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=2)
