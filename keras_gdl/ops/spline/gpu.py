"""Brings in the op's GPU kernels, and says whether they can be trusted."""

import functools
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

from keras_gdl.native import cuda_toolchain, library
from keras_gdl.native.toolchain import BuildError
from keras_gdl.ops.spline import self_check


def devices() -> list[str]:
    return [device.name for device in tf.config.list_logical_devices("GPU")]


@functools.cache
def load() -> None:
    """Registers the GPU kernels on the ops. This needs no GPU."""
    recipe = cuda_toolchain.recipe()
    library.load()
    library.load_recipe(recipe)


@functools.cache
def obstacle() -> str | None:
    """What keeps the op off the GPUs, if there are any, with the cure. Tries once."""
    if not devices():
        return None
    try:
        load()
    except BuildError as error:
        return str(error)
    # A new thread is outside the caller's trace, gradient tape and device scope.
    with ThreadPoolExecutor(1) as thread:
        for device in devices():
            if fault := thread.submit(self_check.find_fault, device).result():
                return (
                    f"The CUDA op failed its self-check on {device}: {fault} Where the "
                    "driver is older than nvcc (13 needs driver 580), update it or "
                    "name an older toolkit in CUDA_HOME. Otherwise, please report this."
                )
    return None
