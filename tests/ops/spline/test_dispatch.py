"""What runs where there is a GPU. The CPU and its kernels stand in for it."""

import warnings

import numpy as np
import pytest
import tensorflow as tf

from keras_gdl import __main__ as command_line
from keras_gdl.native import library
from keras_gdl.native.toolchain import BuildError
from keras_gdl.ops.spline import dispatch, gpu, native, self_check
from tests.support import ramp_feed, ramp_layer

DEVICE = "/device:CPU:0"


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setenv("KERAS_GDL_KERNELS", "auto")
    monkeypatch.setattr(gpu, "devices", lambda: [DEVICE])
    monkeypatch.setattr(gpu, "load", library.load)
    gpu.obstacle.cache_clear()
    dispatch._warn_once.cache_clear()
    yield
    gpu.obstacle.cache_clear()


def raising(error):
    def fail(*_):
        raise error

    return fail


def trace_a_step():
    """Returns whether the step uses the native op, and the warnings of tracing it."""
    layer = ramp_layer()

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            output = layer(**ramp_feed())
        return output, tape.gradient(output, layer.kernel)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        graph = step.get_concrete_function().graph
    output, gradient = (result.numpy().ravel().tolist() for result in step())
    assert (output, gradient) == ([0, 15], [0.5, 0.5, 0])
    return (
        any(op.type == "KerasGdlSplineConv" for op in graph.get_operations()),
        [str(w.message) for w in caught if "SplineConv" in str(w.message)],
    )


def test_without_a_gpu_nothing_is_built_for_one(one_gpu, monkeypatch):
    monkeypatch.setattr(gpu, "devices", list)
    monkeypatch.setattr(gpu, "load", raising(AssertionError()))
    assert trace_a_step() == (True, [])


def test_sound_kernels_are_checked_once_from_inside_a_trace(one_gpu, monkeypatch):
    checked, find_fault = [], self_check.find_fault
    monkeypatch.setattr(
        self_check, "find_fault", lambda name: checked.append(name) or find_fault(name)
    )
    assert [trace_a_step(), trace_a_step()] == [(True, [])] * 2
    assert checked == [DEVICE]


def test_a_failed_build_means_the_portable_path(one_gpu, monkeypatch, capsys):
    monkeypatch.setattr(gpu, "load", raising(BuildError("No nvcc.")))
    is_native, [warning] = trace_a_step()
    assert not is_native and "portable path. No nvcc." in warning
    assert trace_a_step() == (False, [])
    command_line.info()
    assert "CPU and GPU: portable. No nvcc." in capsys.readouterr().out
    monkeypatch.setenv("KERAS_GDL_KERNELS", "native")
    with pytest.raises(RuntimeError, match="No nvcc"):
        ramp_layer()(**ramp_feed())


def test_an_error_of_cuda_means_the_portable_path(one_gpu, monkeypatch):
    error = tf.errors.InternalError(None, None, "CUDA reports: the driver is too old")
    monkeypatch.setattr(native, "convolve", raising(error))
    is_native, [warning] = trace_a_step()
    assert not is_native
    assert f"self-check on {DEVICE}: CUDA reports: the driver is too old." in warning


def test_every_gpu_is_checked(one_gpu, monkeypatch):
    monkeypatch.setattr(gpu, "devices", lambda: ["first", "second"])
    monkeypatch.setattr(self_check, "find_fault", {"second": "it is wrong."}.get)
    assert "on second: it is wrong." in gpu.obstacle()


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("output", 1.001),
        ("output", np.nan),
        ("nodes", 0),
        ("pseudo", 2),
        ("kernel", -1),
    ],
)
def test_the_self_check_finds_a_wrong_result(name, factor, monkeypatch):
    convolve = native.convolve

    @tf.custom_gradient
    def spoil_gradient(tensor):
        return tf.identity(tensor), lambda gradient: factor * gradient

    def spoiled(problem):
        if name == "output":
            return factor * convolve(problem)
        return convolve(
            problem._replace(**{name: spoil_gradient(getattr(problem, name))})
        )

    monkeypatch.setattr(native, "convolve", spoiled)
    assert f"{name} has a relative error" in self_check.find_fault(DEVICE)


def test_the_self_check_finds_an_op_that_ran_elsewhere():
    # Soft placement runs it on the CPU.
    assert "the output was computed on" in self_check.find_fault("/device:GPU:99")


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="needs a GPU")
def test_a_real_gpu_passes_the_self_check_and_refuses_a_bad_edge():
    assert gpu.obstacle() is None
    with (
        tf.device(gpu.devices()[0]),
        pytest.raises(tf.errors.InvalidArgumentError, match="Edge 0 has target 2"),
    ):
        ramp_layer()(**ramp_feed(edges=[(0, 2)]))
