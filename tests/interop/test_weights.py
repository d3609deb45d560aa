import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl.interop import graph_from_pyg, load_pyg_weights
from tests.support import batch_of, exported, reference_cases

STATE, DATA = (reference_cases("model")[name] for name in ("state_dict", "data"))


def reference_model(**changes):
    inputs = gdl.GraphDataset(graph_from_pyg(DATA)).inputs()
    edges = inputs["edges"]
    pseudo = gdl.layers.Cartesian()(inputs["positions"], edges, inputs["graph_ids"])
    first = gdl.layers.SplineConv(8, 3, activation="elu", name="conv1")
    options = {"filters": 4, "kernel_size": [3, 4, 5], "degree": 2, "name": "conv2"}
    options |= {"closed": [False, True, False], "aggregation": "sum", **changes}
    x = first(inputs["nodes"], edges, pseudo)
    return keras.Model(inputs, gdl.layers.SplineConv(**options)(x, edges, pseudo))


def built(layer, channels=3):
    layer.build((None, channels))
    return layer


@pytest.mark.slow
def test_the_reference_model_gives_its_outputs_in_keras_and_onnx(tmp_path):
    model, batch = reference_model(), batch_of(graph_from_pyg(DATA))
    load_pyg_weights(model, STATE)
    for run in (model, exported(model, tmp_path)):
        assert_allclose(run(batch), DATA["output"], rtol=0, atol=1e-5)


def test_names_lead_to_other_modules_and_the_older_root_loads():
    state = {key.replace("conv2", "convs.0"): value for key, value in STATE.items()}
    state["conv1.root"] = state.pop("conv1.lin.weight").T
    model = reference_model()
    load_pyg_weights(model, state, names={"conv2": "convs.0"})
    output = model(batch_of(graph_from_pyg(DATA)))
    assert_allclose(output, DATA["output"], rtol=0, atol=1e-5)


@pytest.mark.parametrize("is_older", [False, True])
def test_a_chebyshev_convolution_gives_its_outputs(is_older):
    case = reference_cases("chebyshev_conv")["k4"]
    terms, channels, filters = case["kernel"].shape
    state = {f"lins.{k}.weight": term.T for k, term in enumerate(case["kernel"])}
    layer = gdl.layers.ChebyshevConv(
        filters, terms, lambda_max=float(case["lambda_max"])
    )
    state = {"weight": case["kernel"]} if is_older else state
    load_pyg_weights(built(layer, channels), {**state, "bias": np.ones(filters)})
    output = layer(case["nodes"], case["edges"], case["edge_weights"])
    assert_allclose(output, case["output"] + 1, atol=1e-5)


@pytest.mark.parametrize("norm", ["norm", "norm.module"])
def test_linear_and_normalization_layers_in_a_nested_model(norm):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(5, 3)), rng.normal(size=(3, 3))
    bias, scale, shift, mean, variance, gain, offset = rng.uniform(0.1, 1, (7, 3))
    head = [
        keras.layers.BatchNormalization(epsilon=1e-5, name="norm"),
        keras.layers.Dropout(0.5),
        keras.layers.LayerNormalization(epsilon=1e-5, name="last"),
    ]
    model = keras.Sequential(
        [keras.layers.Dense(3, name="lin"), keras.Sequential(head)]
    )
    own = {"weight": scale, "bias": shift, "running_mean": mean}
    own |= {"running_var": variance, "num_batches_tracked": 7}
    state = {f"{norm}.{key}": value for key, value in own.items()}
    state |= {"lin.weight": weight, "lin.bias": bias}
    load_pyg_weights(built(model), {**state, "last.weight": gain, "last.bias": offset})
    y = (x @ weight.T + bias - mean) / np.sqrt(variance + 1e-5) * scale + shift
    y = (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)
    assert_allclose(model(x), y * gain + offset, atol=1e-5)


@pytest.mark.parametrize("kind", ["LayerNormalization", "BatchNormalization"])
def test_an_epsilon_that_may_not_be_the_modules_is_refused(kind):
    state = {"weight": np.full(3, 2), "bias": np.zeros(3)}
    if kind == "BatchNormalization":
        state |= {"running_mean": np.zeros(3), "running_var": np.ones(3)}
    layer = built(getattr(keras.layers, kind)())
    for options in ({}, {"epsilon": 1e-4}):
        with pytest.raises(ValueError, match=r"has epsilon=0\.001, but its module has"):
            load_pyg_weights(layer, state, **options)
    assert_array_equal(layer.gamma, 1)
    load_pyg_weights(layer, state, epsilon=1e-3)
    assert_array_equal(layer.gamma, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel_size": [5, 4, 3]}, r"`conv2.kernel_size` is \[3, 4, 5\]"),
        ({"closed": False}, r"closed=False, but `conv2.is_open_spline` is \[1, 0, 1\]"),
        ({"filters": 5}, r"\(60, 8, 5\), but `state_dict` gives it \(60, 8, 4\)"),
        ({"name": "other"}, "no `other.weight`. Name the layer.*conv2.weight"),
        ({"use_root": False}, r"No layer takes.*\['conv2.lin.weight'\]"),
    ],
)
def test_a_mismatch_is_explained_and_changes_nothing(changes, message):
    model = reference_model(**changes)
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        load_pyg_weights(model, STATE)
    keras.tree.map_structure(assert_array_equal, model.get_weights(), before)


def test_bad_arguments_are_explained():
    with pytest.raises(ValueError, match="Build the model first"):
        load_pyg_weights(keras.layers.Dense(1), {})
    with pytest.raises(TypeError, match=r"`module.state_dict\(\)`. Received: str"):
        load_pyg_weights(built(keras.layers.Dense(1)), "model.pt")
    with pytest.raises(ValueError, match=r"Can't load.*alpha.*among SplineConv"):
        load_pyg_weights(built(keras.layers.PReLU()), {})
    with pytest.raises(ValueError, match=r"among the layers \['conv1', 'conv2'\]"):
        load_pyg_weights(reference_model(), STATE, names={"convs.0": "conv1"})
