"""Brings in the op's GPU kernels, and says whether they can be trusted."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from keras_gdl.ops.spline import self_check
from keras_gdl.runtime import cuda_toolchain, library, paths
from keras_gdl.runtime.toolchain import BuildError

_REPORT = "Please report this."
_OLDER_DRIVER = (
    "The driver is older than the CUDA toolkit that compiled the op. Update it, or "
    "name in CUDA_HOME a toolkit no newer than the CUDA version that nvidia-smi shows."
)
# By the words of cudaGetErrorString.
_CURES = (
    ("driver version is insufficient", _OLDER_DRIVER),
    ("unsupported toolchain", _OLDER_DRIVER),
    (
        "no kernel image",
        "The op wasn't compiled for this GPU. Name a toolkit that supports it in "
        "CUDA_HOME.",
    ),
)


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
        cure = next((cure for sign, cure in _CURES if sign in fault), _REPORT)
        return f"The CUDA op failed its self-check on {fault} {cure}"
    return None


@functools.cache
def tensor_core_fault(dtype: str) -> str | None:
    """Why features of this type must take the scalar product. Tries once for each."""
    if dtype != "float64" and (fault := _check([dtype], "tensor_cores")):
        return f"They failed the self-check on {fault} {_REPORT}"
    return None


def _check(dtypes: Sequence[str], product: str) -> str | None:
    # A new thread is outside the caller's trace, gradient tape and device scope.
    with ThreadPoolExecutor(1) as thread:
        for device in paths.gpus():
            found = thread.submit(self_check.find_fault, device, dtypes, product)
            if fault := found.result():
                return f"{device}: {fault}"
    return None
