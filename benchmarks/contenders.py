"""One workload's forward pass and training step, in each implementation."""

import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import keras
import tensorflow as tf

import keras_gdl as gdl
from benchmarks import plain, steps
from benchmarks.steps import Contender
from benchmarks.workloads import Workload
from keras_gdl.ops.spline.layout import Spline

# A dense form is left out where its [N, K, C] tensor alone would take more bytes.
# A step holds three to four times as much.
_LARGEST_TENSOR = 4e9


def spline_of(work: Workload) -> Spline:
    return Spline.create(work.kernel_size, work.degree, False, work.pseudo.shape[1])


def ours(work: Workload, kernels: str = "native") -> Contender:
    def convolve(*inputs: tf.Tensor) -> tf.Tensor:
        with mock.patch.dict(os.environ, KERAS_GDL_KERNELS=kernels):
            return steps.spline_conv(work, *inputs)

    return steps.layer(work, convolve)


def portable(work: Workload) -> Contender | None:
    return ours(work, "portable") if _fits(work, min(work.kernel.shape[1:])) else None


def transform_first(work: Workload) -> Contender | None:
    return (
        _plain(work, plain.transform_first)
        if _fits(work, work.kernel.shape[2])
        else None
    )


def aggregate_first(work: Workload) -> Contender | None:
    if work.aggregation == "max" or not _fits(work, work.kernel.shape[1]):
        return None
    return _plain(work, plain.aggregate_first)


def onnx(work: Workload) -> Contender:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    feed = {"nodes": work.nodes, "edges": work.edges, "pseudo": work.pseudo}
    inputs = {
        name: keras.Input(
            (*[None] * (array.ndim - 2), array.shape[-1]),
            dtype=array.dtype.name,
            name=name,
        )
        for name, array in feed.items()
    }
    layer = gdl.layers.SplineConv(
        *(work.kernel.shape[2], work.kernel_size, work.degree, False, work.aggregation),
        use_root=False,
        use_bias=False,
    )
    model = keras.Model(inputs, layer(**inputs))
    layer.kernel.assign(work.kernel)
    options = onnxruntime.SessionOptions()
    # Its threads would spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as folder:
        gdl.export_onnx(model, Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(
            Path(folder, "model.onnx"), options, providers=["CPUExecutionProvider"]
        )
    # The arena returns its memory after a run on request. Else it would show no peak.
    shrink = onnxruntime.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    return Contender(
        lambda: session.run(None, feed)[0],
        release=lambda: session.run(None, feed, shrink),
    )


def _fits(work: Workload, channels: int) -> bool:
    rows = work.nodes.size // work.nodes.shape[-1]
    return 4 * rows * len(work.kernel) * channels <= _LARGEST_TENSOR


def _plain(work: Workload, form: Callable[..., tf.Tensor]) -> Contender:
    options = {"spline": spline_of(work), "aggregation": work.aggregation}
    return steps.layer(work, functools.partial(form, **options))
