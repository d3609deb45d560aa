"""Chooses between the native op and the portable path."""

import functools
import warnings

import tensorflow as tf

from keras_gdl.ops import tracing
from keras_gdl.ops.spline import gpu, native, portable
from keras_gdl.ops.spline.problem import Problem
from keras_gdl.runtime import paths


@tracing.replaceable
def convolve(problem: Problem) -> tf.Tensor:
    if not _runs_native():
        return portable.convolve(problem)
    if not paths.gpus():
        return native.convolve(problem)
    if fault := gpu.tensor_core_fault(problem.nodes.dtype.name):
        _warn_once(f"SplineConv runs without tensor cores. {fault}")
    return native.convolve(problem, "scalar" if fault else "auto")


def takes_as_it_is(dtype: tf.DType) -> bool:
    """Whether `convolve` has a use for nodes of a narrow type."""
    return (bool(paths.gpus()) or dtype == tf.bfloat16) and _runs_native()


def _runs_native() -> bool:
    if not tracing.may_be_native():
        return False
    # A graph is placed after it is traced. Without GPU kernels TensorFlow would move
    # the op to the CPU in silence, so they must work wherever there is a GPU.
    cause = paths.obstacle() or gpu.obstacle()
    paths.refuse_if_required(cause)
    if cause:
        _warn_once(
            f"SplineConv runs on its slower portable path. {cause} To choose that path "
            "without this warning, set KERAS_GDL_KERNELS=portable."
        )
    return cause is None


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=2)
