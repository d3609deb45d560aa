"""Brings in the op's GPU kernels, and says whether they can be trusted."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from keras_gdl.ops.spline import self_check
from keras_gdl.runtime import cuda_toolchain, library, paths
from keras_gdl.runtime.toolchain import BuildError


@functools.cache
def load() -> None:
    """Registers the GPU kernels on the ops. This needs no GPU."""
    recipe = cuda_toolchain.recipe()
    library.load()
    library.load_recipe(recipe)


@functools.cache
def obstacle() -> str | None:
    """What keeps the op off the GPUs, if there are any, with the cure. Tries once."""
    if not paths.gpus():
        return None
    try:
        load()
    except BuildError as error:
        return str(error)
    if fault := _check(self_check.TYPES, "scalar"):
        return (
            f"The CUDA op failed its self-check on {fault} Where the driver is older "
            "than nvcc (13 needs driver 580), update it or name an older toolkit in "
            "CUDA_HOME. Otherwise, please report this."
        )
    return None


@functools.cache
def tensor_core_fault(dtype: str) -> str | None:
    """Why features of this type must take the scalar product. Tries once for each."""
    if dtype != "float64" and (fault := _check([dtype], "tensor_cores")):
        return f"They failed the self-check on {fault} Please report this."
    return None


def _check(dtypes: Sequence[str], product: str) -> str | None:
    # A new thread is outside the caller's trace, gradient tape and device scope.
    with ThreadPoolExecutor(1) as thread:
        for device in paths.gpus():
            found = thread.submit(self_check.find_fault, device, dtypes, product)
            if fault := found.result():
                return f"{device}: {fault}"
    return None
