"""The spectral layers together: training, saving and exporting."""

import gc

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import layers
from tests.graphs import path, ring, star, tangle, union
from tests.support import exported, run_python

pytestmark = pytest.mark.slow

# It has a hub and an isolated node.
GRAPH = union(star(12), path(6), path(1))


def fixed_graph_model():
    x = keras.Input((GRAPH.num_nodes, 2), name="x")
    basis = layers.FixedSpectrum(gdl.spectrum(GRAPH))(x)
    y = layers.LocallyConnected(3, GRAPH, "tanh", bias_initializer="normal")(x)
    y = layers.SpectralConv(3, activation="tanh")(y, basis)
    y = layers.SpectralConv(3, 5)(y, basis)
    y = layers.SpectralConv(3, 4, "eigenvalue", eigenvalue_range=(0, 3))(y, basis)
    y = layers.ChebyshevConv(2, 3, lambda_max=2.1)(
        y, layers.FixedGraph(GRAPH)(x)["edges"]
    )
    return keras.Model(x, layers.LocallyConnected(2, path(GRAPH.num_nodes))(y))


def signals(count):
    shape = (count, GRAPH.num_nodes, 2)
    return np.random.default_rng(count).normal(size=shape).astype("float32")


def graph_inputs(*batch):
    return {
        "nodes": keras.Input((*batch, 3), name="nodes"),
        "edges": keras.Input((2,), dtype="int64", name="edges"),
        "edge_weights": keras.Input((), name="edge_weights"),
    }


def graph_feed(count, links, *batch):
    rng = np.random.default_rng(count)
    graph = tangle(rng, count, links)
    return {
        "nodes": rng.normal(size=(*batch, count, 3)).astype("float32"),
        "edges": graph.edges,
        "edge_weights": graph.edge_weights.astype("float32"),
    }


def changing_graph_model():
    inputs = graph_inputs()
    basis = layers.LaplacianSpectrum(None, "symmetric", name="modes")(**inputs)
    x = layers.SpectralConv(2, 4, "eigenvalue")(inputs["nodes"], basis)
    return keras.Model(inputs, x + layers.ChebyshevConv(2, 3)(**inputs))


def four_cycle_model(spectrum):
    x = keras.Input((4, 1))
    kernel = keras.initializers.Constant(np.reshape([1, 2, 3, 4], (4, 1, 1)))
    layer = layers.SpectralConv(1, kernel_initializer=kernel)
    return keras.Model(x, layer(x, layers.FixedSpectrum(spectrum)(x)))


def test_xla_gives_the_same_output():
    model, x = fixed_graph_model(), signals(3)
    assert_allclose(tf.function(model, jit_compile=True)(x), model(x), atol=1e-5)


def test_fit_trains_every_kernel_and_leaves_the_basis():
    model, x = fixed_graph_model(), signals(16)
    before = model.get_weights()
    model.compile(keras.optimizers.Adam(0.02), "mse")
    losses = model.fit(x, x, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    for weight, old in zip(model.weights, before, strict=True):
        assert (weight.numpy() != old).any() == (weight.name in ("kernel", "bias"))


def test_fit_runs_over_graphs_of_changing_size():
    graphs = [gdl.Graph(**graph_feed(count, 2 * count)) for count in (5, 9, 14)]
    labels = [graph.nodes[:, :2] for graph in graphs]
    model = changing_graph_model()
    model.compile(keras.optimizers.Adam(0.05), "mse")
    history = model.fit(
        gdl.GraphDataset(graphs, labels, batch_size=1), epochs=10, verbose=0
    )
    assert history.history["loss"][-1] < 0.2 * history.history["loss"][0]


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "bfloat16"])
@pytest.mark.parametrize("build", [fixed_graph_model, changing_graph_model])
def test_half_types_round_the_features_but_not_the_basis(policy, build):
    feed = signals(3) if build is fixed_graph_model else graph_feed(9, 20)
    exact = build()
    keras.config.set_dtype_policy(policy)
    model = build()
    model.set_weights(exact.get_weights())
    output = model(feed)
    assert output.dtype == policy.removeprefix("mixed_")
    assert_allclose(tf.cast(output, "float32"), exact(feed), atol=0.05)
    for layer in model.layers:
        if isinstance(layer, layers.FixedSpectrum | layers.LaplacianSpectrum):
            assert {tensor.dtype for tensor in keras.tree.flatten(layer.output)} == {
                "float32"
            }


def test_a_half_type_leaves_the_stored_basis_exact():
    spectrum = gdl.spectrum(path(5))
    basis = layers.FixedSpectrum(spectrum, dtype="mixed_bfloat16")(np.ones((5, 1)))
    assert_array_equal(basis["vectors"], spectrum.vectors.astype("float32"))


LOAD = """
import sys, keras, numpy as np, scipy.linalg, scipy.sparse.linalg, tensorflow as tf
import keras_gdl
tf.linalg.eigh = scipy.linalg.eigh = scipy.sparse.linalg.eigsh = np.linalg.eigh = None
for name in ("cycle", "fixed"):
    model = keras.models.load_model(f"{sys.argv[1]}/{name}.keras")
    np.save(f"{sys.argv[1]}/{name}.npy", model(np.load(f"{sys.argv[1]}/{name}.npy")))
"""


def test_a_new_process_gives_the_same_output_without_decomposing(tmp_path):
    cases = {
        "cycle": (four_cycle_model(gdl.spectrum(ring(4))), np.eye(4)[..., None]),
        "fixed": (fixed_graph_model(), signals(3)),
    }
    for name, (model, x) in cases.items():
        model.save(tmp_path / f"{name}.keras")
        np.save(tmp_path / f"{name}.npy", x)
    run_python("-c", LOAD, tmp_path)
    for name, (model, x) in cases.items():
        assert_allclose(np.load(tmp_path / f"{name}.npy"), model(x), atol=1e-6)


def test_a_model_that_decomposes_saves_and_serves(tmp_path):
    model, feed = changing_graph_model(), graph_feed(9, 20)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert_allclose(loaded(feed), model(feed), atol=1e-6)
    gdl.export_saved_model(model, tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures["serving_default"](
        **feed
    )
    assert_allclose(served["output"], model(feed), atol=1e-5)


def test_a_file_of_weights_brings_its_own_basis(tmp_path):
    values, vectors = spectrum = gdl.spectrum(ring(4))
    trained, x = four_cycle_model(spectrum), np.eye(4)[..., None]
    other = four_cycle_model(gdl.Spectrum(values, vectors[:, [0, 2, 1, 3]]))
    assert not np.allclose(other(x), trained(x), atol=0.01)
    trained.save_weights(tmp_path / "model.weights.h5")
    other.load_weights(tmp_path / "model.weights.h5")
    assert_array_equal(other(x), trained(x))


def test_a_clone_has_the_basis_and_a_bare_config_gives_nan():
    model, x = four_cycle_model(gdl.spectrum(path(4))), np.eye(4)[..., None]
    assert_array_equal(keras.models.clone_model(model)(x), model(x))
    config = layers.FixedSpectrum(gdl.spectrum(path(4, [2, 3, 4]))).get_config()
    gc.collect()
    assert np.isnan(layers.FixedSpectrum.from_config(config)(x)["vectors"]).all()


def test_files_hold_a_shared_basis_once(tmp_path):
    spectrum, x = gdl.spectrum(path(400), 300), keras.Input((400, 1))
    basis = layers.FixedSpectrum(spectrum)(x)
    y = layers.SpectralConv(1, 4)(layers.SpectralConv(2)(x, basis), basis)
    model = keras.Model(x, y)
    model.save(tmp_path / "model.keras")
    gdl.export_onnx(model, tmp_path / "model.onnx")
    for name in ("model.keras", "model.onnx"):
        assert (tmp_path / name).stat().st_size < 1.2 * 4 * spectrum.vectors.size
    constants = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert [sorted(constant.dims) for constant in constants].count([300, 400]) == 1


def test_a_fixed_spectrum_refuses_what_does_not_fit():
    values, vectors = spectrum = gdl.spectrum(path(4), 3)
    with pytest.raises(ValueError, match="graph has 4 nodes, but `nodes` has 5"):
        layers.FixedSpectrum(spectrum)(keras.Input((5, 1)))
    with pytest.raises(ValueError, match=r"shapes \(3,\) and \(3, 4\)"):
        layers.FixedSpectrum(gdl.Spectrum(values, vectors.T))
    with pytest.raises(ValueError, match="must be finite"):
        layers.FixedSpectrum(gdl.Spectrum(values + np.nan, vectors))
    with pytest.raises(TypeError, match="must be a `Spectrum`"):
        layers.FixedSpectrum(path(4))


def test_onnx_equals_keras_in_float32_on_a_fixed_graph(tmp_path):
    exact = fixed_graph_model()
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = fixed_graph_model()
    model.set_weights(exact.get_weights())
    onnx_model = exported(model, tmp_path)
    for count in (1, 7):
        x = signals(count)
        assert_allclose(onnx_model({"x": x}), exact(x), atol=1e-4, strict=True)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_onnx_equals_keras_for_chebyshev_filters_on_any_graph(batch, tmp_path):
    inputs = graph_inputs(*[None for _ in batch])
    x = layers.ChebyshevConv(5, 4)(**inputs)
    model = keras.Model(inputs, layers.ChebyshevConv(2, 3)(x, inputs["edges"]))
    onnx_model = exported(model, tmp_path, threads=4)
    for count, links in [(0, 0), (4, 0), (1, 1), (30, 12), (2000, 10_000)]:
        feed = graph_feed(count, links, *batch)
        assert_allclose(onnx_model(feed), model(feed), atol=1e-4, strict=True)
    feed = graph_feed(3, 1, *batch)
    for bad in ({"edges": feed["edges"] - 3}, {"edge_weights": -feed["edge_weights"]}):
        with pytest.raises(Exception, match="invalid_input"):
            onnx_model(feed | bad)


def test_onnx_takes_any_basis_as_inputs(tmp_path):
    x = keras.Input((3,), name="nodes")
    basis = {
        "values": keras.Input((), name="values"),
        "vectors": keras.Input((None,), name="vectors"),
    }
    y = layers.SpectralConv(2, 5)(
        layers.SpectralConv(4, 4, "eigenvalue")(x, basis), basis
    )
    model = keras.Model({"nodes": x, **basis}, y)
    onnx_model = exported(model, tmp_path)
    for count, links, modes in [(1, 0, 1), (4, 0, 4), (30, 12, 30), (60, 400, 9)]:
        graph = gdl.Graph(**graph_feed(count, links))
        feed = {"nodes": graph.nodes, **gdl.spectrum(graph, modes)._asdict()}
        feed = {name: array.astype("float32") for name, array in feed.items()}
        assert_allclose(onnx_model(feed), model(feed), atol=1e-4, strict=True)
    with pytest.raises(Exception, match="invalid_input_The_graph_has"):
        onnx_model({**feed, "nodes": feed["nodes"][1:]})


def test_onnx_export_refuses_to_decompose_and_names_the_cures(tmp_path):
    message = r"`modes` \(LaplacianSpectrum\).*`FixedSpectrum`.*basis as inputs"
    with pytest.raises(ValueError, match=message):
        gdl.export_onnx(changing_graph_model(), tmp_path / "model.onnx")
    assert not any(tmp_path.iterdir())
