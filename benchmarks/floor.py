"""The floor of a step: its matrix products, at the rate of bare multiply-adds."""

import ctypes
import functools
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import ROOT
from benchmarks.contenders import spline_of
from benchmarks.workloads import STACK_DEPTH, Workload
from keras_gdl.ops.spline import basis
from keras_gdl.runtime import toolchain

# Of one call of `multiply_adds`: long enough that starting its threads doesn't count.
OPERATIONS = 10**10


def of_layer(work: Workload) -> int:
    """Three matrix-vector products for each (target, control point) pair."""
    spline = spline_of(work)
    points = basis.evaluate(tf.constant(work.pseudo), spline)[1].numpy()
    pairs = len(np.unique(work.edges[:, 1:] * spline.control_points + points))
    signals = len(work.nodes) if work.nodes.ndim == 3 else 1
    return 3 * 2 * work.kernel[0].size * pairs * signals


def of_stack(work: Workload) -> int:
    """The root term isn't counted."""
    _, channels, filters = work.kernel.shape
    return STACK_DEPTH * of_layer(work) * channels // filters


@functools.cache
def multiply_adds() -> Callable[[], Any]:
    """A function that does OPERATIONS on all cores, to be timed among the others."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++17", "-O2", "-march=native", "-ffp-contract=fast", "-fPIC"]
        source, path = str(ROOT / "benchmarks" / "floor.cc"), f"{folder}/floor.so"
        toolchain.run(
            [*toolchain.cxx(), *flags, f"-I{ROOT}", "-shared", source, "-o", path]
        )
        function = ctypes.CDLL(path).multiply_add
    function.argtypes = (ctypes.c_int64, ctypes.c_float, ctypes.c_float)
    cores = len(os.sched_getaffinity(0))
    threads, shares = ThreadPoolExecutor(cores), [OPERATIONS // cores] * cores
    return lambda: list(threads.map(lambda share: function(share, 0.5, 1), shares))
