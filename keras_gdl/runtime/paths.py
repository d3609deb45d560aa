"""Whether the native kernels may run, and can."""

import functools
import os

import tensorflow as tf

from keras_gdl.arguments import check_choice
from keras_gdl.runtime import library
from keras_gdl.runtime.toolchain import BuildError


def mode() -> str:
    value = os.environ.get("KERAS_GDL_KERNELS") or "auto"
    return check_choice("KERAS_GDL_KERNELS", value, ("auto", "native", "portable"))


def gpus() -> list[str]:
    """Those of this task. In a cluster, TensorFlow lists the others' after its own."""
    names = [device.name for device in tf.config.list_logical_devices("GPU")]
    if not names:
        return []
    task = tf.config.list_logical_devices("CPU")[0].name.rpartition("/")[0]
    return [name for name in names if name.rpartition("/")[0] == task]


@functools.cache
def obstacle() -> str | None:
    """What keeps the CPU kernels from running, with the cure. Tries only once."""
    try:
        library.load()
    except BuildError as error:
        return str(error)
    return None


def refuse_if_required(cause: str | None) -> None:
    if cause and mode() == "native":
        raise RuntimeError(f"KERAS_GDL_KERNELS=native, but the op can't run. {cause}")
