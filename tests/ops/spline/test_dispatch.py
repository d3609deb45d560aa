"""What runs where there is a GPU. The CPU and its kernels stand in for it."""

import warnings

import numpy as np
import pytest
import tensorflow as tf

from keras_gdl import __main__ as command_line
from keras_gdl.ops.spline import dispatch, gpu, native, self_check
from keras_gdl.runtime import library, paths
from keras_gdl.runtime.toolchain import BuildError
from tests.support import ramp_feed, ramp_layer

DEVICE = "/device:CPU:0"


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setenv("KERAS_GDL_KERNELS", "auto")
    monkeypatch.setattr(paths, "gpus", lambda: [DEVICE])
    monkeypatch.setattr(gpu, "load", library.load)
    caches = (gpu.obstacle, gpu.tensor_core_fault, dispatch._warn_once)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def trusted_gpu(one_gpu, monkeypatch):
    monkeypatch.setattr(self_check, "find_fault", lambda *_: None)


def raising(error):
    def fail(*_, **__):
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
    monkeypatch.setattr(paths, "gpus", list)
    monkeypatch.setattr(gpu, "load", raising(AssertionError()))
    assert trace_a_step() == (True, [])


def test_sound_kernels_are_checked_once_from_inside_a_trace(one_gpu, monkeypatch):
    checked, find_fault = [], self_check.find_fault
    monkeypatch.setattr(
        self_check, "find_fault", lambda *ask: checked.append(ask) or find_fault(*ask)
    )
    assert [trace_a_step(), trace_a_step()] == [(True, [])] * 2
    assert checked == [
        (DEVICE, ("float32", "float64", "float16", "bfloat16"), "scalar"),
        (DEVICE, ["float32"], "tensor_cores"),
    ]


def test_faulty_tensor_cores_mean_the_scalar_product(one_gpu, monkeypatch, capsys):
    def find_fault(_, dtypes, product):
        return (
            "it is wrong."
            if (dtypes, product) == (["float16"], "tensor_cores")
            else None
        )

    def products(dtype):
        layer, feed = ramp_layer(dtype=dtype), ramp_feed()

        @tf.function
        def gradient(nodes):
            return tf.gradients(layer(nodes, feed["edges"], feed["pseudo"]), nodes)

        graph = gradient.get_concrete_function(tf.cast(feed["nodes"], dtype)).graph
        ops = [op for op in graph.get_operations() if "SplineConv" in op.type]
        return {op.get_attr("product").decode() for op in ops}

    monkeypatch.setenv("KERAS_GDL_KERNELS", "native")
    monkeypatch.setattr(self_check, "find_fault", find_fault)
    with pytest.warns(UserWarning, match="without tensor cores.*it is wrong") as caught:
        assert products("float16") == products("float16") == {"scalar"}
        assert products("bfloat16") == products("float32") == {"auto"}
    assert len(caught) == 1
    monkeypatch.setattr(library, "build", lambda _: "a path")
    command_line.info()
    assert "Tensor cores for float16: They failed" in capsys.readouterr().out


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_nodes_reach_the_op_and_have_second_derivatives(dtype, trusted_gpu):
    layer, feed = ramp_layer(dtype=f"mixed_{dtype}"), ramp_feed()

    @tf.function
    def derivatives(nodes):
        output = layer(nodes, feed["edges"], feed["pseudo"])
        [first] = tf.gradients(output, nodes)
        return output, first, *tf.gradients(first, layer.kernel.value)

    nodes = tf.cast(feed["nodes"], dtype)
    graph = derivatives.get_concrete_function(nodes).graph
    [op] = [op for op in graph.get_operations() if op.type == "KerasGdlSplineConv"]
    assert op.inputs[0].dtype == op.outputs[0].dtype == dtype
    results = [np.ravel(result).tolist() for result in derivatives(nodes)]
    assert results == [[0, 15], [15, 0], [0.5, 0.5, 0]]


def test_counts_stay_on_the_host(trusted_gpu):
    layer, feed = ramp_layer(), ramp_feed()

    @tf.function(input_signature=[tf.TensorSpec([None, 1])] * 2)
    def convolve(nodes, targets):
        with tf.device("/GPU:0"):
            return layer(nodes, feed["edges"], feed["pseudo"], targets)

    ops = {
        op.type: op for op in convolve.get_concrete_function().graph.get_operations()
    }
    counts = [
        *ops["KerasGdlSplineGpuPlan"].inputs[2:],
        ops["KerasGdlSplineConv"].inputs[8],
    ]
    assert {count.device for count in counts} == {DEVICE}
    assert {count.op.inputs[0].device for count in counts} == {"/device:GPU:0"}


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


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        ("the provided PTX was compiled with an unsupported toolchain.", "nvidia-smi"),
        ("CUDA driver version is insufficient for CUDA runtime version.", "nvidia-smi"),
        ("no kernel image is available for execution on the device.", "for this GPU"),
        ("the output has a relative error of 1.", "of 1. Please report this."),
    ],
)
def test_the_cure_fits_the_fault(fault, cure, one_gpu, monkeypatch):
    monkeypatch.setattr(self_check, "find_fault", lambda *_: fault)
    assert cure in gpu.obstacle()


def test_every_gpu_is_checked(one_gpu, monkeypatch):
    monkeypatch.setattr(paths, "gpus", lambda: ["first", "second"])
    faults = {"second": "it is wrong."}
    monkeypatch.setattr(self_check, "find_fault", lambda name, *_: faults.get(name))
    assert "on second: it is wrong." in gpu.obstacle()


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("output", 1.001),
        ("output", np.nan),
        ("nodes", 0),
        ("pseudo", 2),
        ("kernel", -1),
        ("root_kernel", 0.999),
        ("bias", 0),
    ],
)
def test_the_self_check_finds_a_wrong_result(name, factor, monkeypatch):
    convolve = native.convolve

    @tf.custom_gradient
    def spoil_gradient(tensor):
        return tf.identity(tensor), lambda gradient: factor * gradient

    def spoiled(problem, product):
        if name == "output":
            return factor * convolve(problem, product)
        changed = {name: spoil_gradient(getattr(problem, name))}
        return convolve(problem._replace(**changed), product)

    monkeypatch.setattr(native, "convolve", spoiled)
    assert f"{name} has a relative error" in self_check.find_fault(DEVICE)


def test_the_self_check_finds_an_op_that_ran_elsewhere():
    # Soft placement runs it on the CPU.
    assert "the output was computed on" in self_check.find_fault("/device:GPU:99")


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="needs a GPU")
def test_a_real_gpu_passes_the_self_check_and_refuses_a_bad_edge():
    assert gpu.obstacle() is None
    assert not any(map(gpu.tensor_core_fault, self_check.TYPES))
    with (
        tf.device(paths.gpus()[0]),
        pytest.raises(tf.errors.InvalidArgumentError, match="Edge 0 has target 2"),
    ):
        ramp_layer()(**ramp_feed(edges=[(0, 2)]))
