import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl.layers import SplineConv
from tests.ops.spline import reference
from tests.support import ramp_feed, ramp_layer, ramp_model, random_graph, run_python


@pytest.mark.parametrize("signals", [(), (3,)])
def test_a_bipartite_layer_follows_the_formula(signals, kernels):
    rng = np.random.default_rng(0)
    nodes, targets = (
        rng.normal(size=(*signals, 6, 4)),
        rng.normal(size=(*signals, 9, 2)),
    )
    edges, pseudo = rng.integers((6, 9), size=(30, 2)), rng.random((30, 2))
    options = ([4, 3], 2, [False, True], "mean")
    layer = SplineConv(
        5, *options, activation="tanh", bias_initializer="ones", dtype="float64"
    )
    output = layer(nodes, edges, pseudo, targets)
    kernel, root, bias = layer.get_weights()
    messages = reference.spline_conv(nodes, edges, pseudo, kernel, *options, 9)
    assert_allclose(output, np.tanh(messages + targets @ root + bias), atol=1e-12)


def test_default_weights_are_uniform_by_fan_in():
    layer = SplineConv(64, 5)
    layer.build((None, 16), (None, 2))
    assert [w.name for w in layer.weights] == ["kernel", "root_kernel", "bias"]
    assert_allclose(np.abs(layer.kernel).max(), 1 / 20, rtol=0.01)
    assert_allclose(np.abs(layer.root_kernel).max(), 1 / 4, rtol=0.01)
    assert not np.any(layer.bias)


def test_other_input_types_are_converted(kernels):
    output = ramp_layer()(
        np.array([[1.0], [2.0]]), np.array([[0, 1]], "int32"), np.array([0.25])
    )
    assert output.dtype == tf.float32 and output.numpy().tolist() == [[0], [15]]


def test_without_edges_the_root_and_bias_remain(kernels):
    layer = ramp_layer(use_root=True, use_bias=True)
    layer.set_weights([layer.kernel.numpy(), np.array([[3.0]]), np.array([1.0])])
    with tf.GradientTape() as tape:
        output = layer(**ramp_feed(edges=[]))
    assert output.numpy().tolist() == [[4], [7]]
    assert_array_equal(tape.gradient(output, layer.kernel), np.zeros((3, 1, 1)))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_leaves_pseudo_in_float32(policy, kernels):
    keras.config.set_dtype_policy(policy)
    layer = ramp_layer()
    layer.kernel.assign(np.array([-4096.0, 0, 4096]).reshape(3, 1, 1))
    output = layer(**ramp_feed(u=0.5 + 2**-13))  # Either half type rounds this to 0.5.
    assert output.dtype.name == layer.compute_dtype and float(output[1, 0]) == 1
    assert layer.kernel.dtype == "float32"


@pytest.mark.parametrize("policy", ["float16", "bfloat16", "float64", "mixed_float16"])
def test_fit_lowers_the_loss_under_each_policy(policy):
    keras.config.set_dtype_policy(policy)
    model = ramp_model()
    model.compile(keras.optimizers.SGD(0.1), "mse", auto_scale_loss=False)
    graph = gdl.Graph([[0, 1]], [1, 2], pseudo=[0.25])
    losses = model.fit(
        gdl.GraphDataset(graph, [0.0, 1.0]), epochs=3, verbose=0
    ).history["loss"]
    assert losses[0] == 98 and losses[2] < 85


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Model doesn't support `jit_compile=True`")
@pytest.mark.parametrize("jit_compile", ["auto", True, False])
def test_each_jit_setting_predicts_and_trains(jit_compile, kernels):
    model = ramp_model()
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=jit_compile)
    dataset = gdl.GraphDataset(gdl.Graph([[0, 1]], [1, 2], pseudo=[0.25]), [0.0, 5.0])
    assert model.predict(dataset, verbose=0).tolist() == [[0], [15]]
    model.fit(dataset, verbose=0)
    assert_allclose(model.weights[0].numpy().ravel(), [9.5, 19.5, 30])
    assert not model.jit_compile


def test_raw_arrays_are_never_sliced_in_silence(kernels):
    ring = np.stack([np.arange(40), np.roll(np.arange(40), 1)], 1)
    with pytest.raises(ValueError, match=r"`predict` would cut.*Pass a `GraphDataset`"):
        ramp_model().predict(ramp_feed(np.ones(40), ring), verbose=0)


def test_a_graph_drops_the_gradient_for_pseudo_unless_it_is_used():
    model = ramp_model()

    @tf.function
    def step(feed):
        with tf.GradientTape() as tape:
            loss = model(feed)
        return tape.gradient(loss, model.trainable_weights)

    ops = step.get_concrete_function(ramp_feed()).graph.get_operations()
    [op] = [op for op in ops if op.type == "KerasGdlSplineConvGrad"]
    wanted = [op.get_attr(f"for_{name}") for name in ("nodes", "pseudo", "kernel")]
    assert wanted == [False, False, True]


def test_regularizers_and_constraints_apply_and_are_saved():
    layer = SplineConv(
        *(2, (3, 4), 2, (False, True), "max"),
        kernel_initializer="ones",
        kernel_regularizer=keras.regularizers.L1(1.0),
        root_initializer="ones",
        root_regularizer=keras.regularizers.L1(0.5),
        bias_constraint="non_neg",
    )
    copy = SplineConv.from_config(layer.get_config())
    assert copy.get_config() == layer.get_config()
    copy.build((None, 3), (None, 2))
    assert [float(loss) for loss in copy.losses] == [72, 3]
    assert isinstance(copy.bias.constraint, keras.constraints.NonNeg)


@pytest.mark.slow
def test_a_saved_model_loads_in_a_new_process(tmp_path):
    dataset = gdl.GraphDataset([random_graph(np.random.default_rng(0), 9, 30)])
    inputs = dataset.inputs()
    pseudo = gdl.layers.Cartesian()(
        inputs["positions"], inputs["edges"], inputs["graph_ids"]
    )
    layer = SplineConv(4, [3, 4, 5], 2, [False, True, False], activation="elu")
    model = keras.Model(inputs, layer(inputs["nodes"], inputs["edges"], pseudo))
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "batch.npz", **dataset[0][0])
    program = """
import keras, keras_gdl, numpy as np
model = keras.saving.load_model("model.keras")
np.save("output.npy", model(dict(np.load("batch.npz"))))
"""
    run_python("-c", program, cwd=tmp_path)
    assert_array_equal(np.load(tmp_path / "output.npy"), model(dataset[0][0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 3), "`filters`"),
        ((1, 2, 2), "must exceed `degree`"),
        ((1, 2.5), "`kernel_size` must be an integer"),
        ((1, [3, 3], 1, [True] * 3), "`closed` must be one value"),
        ((1, 3, 1, "elu"), "`closed` must be one of"),
        ((1, 3, 1, False, "min"), "`aggregation`"),
    ],
)
def test_bad_arguments_are_refused_at_construction(arguments, message):
    with pytest.raises(ValueError, match=message):
        SplineConv(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pseudo": np.zeros((1, 2))}, r"\(None, 1\).*\(1, 2\)"),
        ({"pseudo": np.zeros((2, 1))}, r"\(2, 1\).*\(1, 2\)"),
        ({"nodes": np.zeros((2, 4))}, r"\(2, 4\)"),
        ({"targets": np.zeros((3, 2, 1))}, r"`targets`.*\(3, 2, 1\)"),
    ],
)
def test_inputs_of_the_wrong_shape_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        ramp_layer()(**{**ramp_feed(), **change})
