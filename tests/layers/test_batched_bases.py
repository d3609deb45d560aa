"""The spectral layers on a batch in which each graph has its own basis."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl import layers
from tests.graphs import path, ring, tangle
from tests.support import batch_of, exported
from tests.surfaces import lump

MODES = 6
TIMES = keras.initializers.RandomUniform(0, 1)
LAYERS = {
    "free": lambda **k: layers.SpectralConv(3, **k),
    "index": lambda **k: layers.SpectralConv(3, 4, **k),
    "eigenvalue": lambda **k: layers.SpectralConv(3, 4, "eigenvalue", **k),
    "heat": lambda **k: layers.HeatDiffusion(TIMES, **k),
}
each_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


def surface(subdivisions, seed=0):
    rng = np.random.default_rng(seed)
    mesh = lump(subdivisions, rng.uniform(0.5, 2, 3))
    values, vectors, mass = gdl.surface_spectrum(mesh, MODES)
    return mesh.replace(
        nodes=rng.normal(size=(mesh.num_nodes, 3)),
        node_data={"vectors": vectors, "mass": mass},
        graph_data={"values": values},
    )


def basis_of(arrays):
    return {name: arrays[name] for name in ("values", "vectors", "mass")}


def on_batch(layer, batch):
    return layer(batch["nodes"], basis_of(batch), graph_sizes=batch["graph_sizes"])


def whole_model():
    inputs = gdl.GraphDataset(surface(0)).inputs()
    x = inputs["nodes"]
    for make in LAYERS.values():
        x = x + on_batch(make(), {**inputs, "nodes": keras.ops.tanh(x)})
    return keras.Model(inputs, x)


@each_layer
@pytest.mark.parametrize("levels", [(0, 2, 1), (3, 0)], ids=["small", "large"])
def test_a_mesh_gives_the_same_alone_and_in_a_batch_whatever_its_signs(make, levels):
    meshes, layer = [surface(n, seed) for seed, n in enumerate(levels)], make()
    batch = batch_of(*meshes)
    signs = np.random.default_rng(0).choice([-1, 1], (len(meshes), MODES))
    batch["vectors"] = batch["vectors"] * signs[batch["graph_ids"]]
    alone = [layer(m.nodes, basis_of({**m.node_data, **m.graph_data})) for m in meshes]
    assert_allclose(on_batch(layer, batch), np.concatenate(alone), atol=1e-5)


@each_layer
def test_several_signals_share_the_bases(make):
    batch, layer = batch_of(surface(0), surface(1)), make()
    signals = np.stack([batch["nodes"], np.sin(batch["nodes"])])
    expected = [on_batch(layer, {**batch, "nodes": x}) for x in signals]
    assert_allclose(on_batch(layer, {**batch, "nodes": signals}), expected, atol=1e-5)


def test_the_projection_weighs_by_the_mass():
    mesh, layer = surface(1), layers.SpectralConv(2, dtype="float64")
    _, vectors, mass = spectrum = gdl.surface_spectrum(mesh, MODES)
    fixed = layers.FixedSpectrum(spectrum, dtype="float64")(mesh.nodes)
    for basis in (spectrum, fixed):
        actual, g = layer(mesh.nodes, basis), layer.kernel.numpy()
        terms = vectors, g, vectors, mass, mesh.nodes
        assert_allclose(actual, np.einsum("nd,dco,md,m,mc->no", *terms), atol=1e-12)


@pytest.mark.parametrize("name", ["index", "eigenvalue", "heat"])
def test_the_padding_of_a_small_graphs_basis_changes_nothing(name):
    graphs = [path(3), ring(9), gdl.Graph([]), tangle(np.random.default_rng(0), 5, 9)]
    graphs = [
        g.replace(nodes=np.arange(g.num_nodes) ** 2, edge_weights=None) for g in graphs
    ]
    batch, layer = batch_of(*graphs), LAYERS[name]()
    nodes, sizes = batch["nodes"], batch["graph_sizes"]
    basis = layers.LaplacianSpectrum()(nodes, batch["edges"], graph_sizes=sizes)
    alone = [
        layer(g.nodes, layers.LaplacianSpectrum()(g.nodes, g.edges))
        for g in graphs
        if g.num_nodes
    ]
    assert_allclose(layer(nodes, basis, sizes), np.concatenate(alone), atol=1e-4)


@each_layer
def test_bases_that_do_not_fit_the_batch_are_refused(make):
    batch, layer = batch_of(surface(0), surface(1)), make()
    on_batch(layer, batch)
    for change, message in [
        ({"graph_sizes": None}, r"shape \(2, 6\), without `graph_sizes`"),
        ({"values": batch["values"][0]}, r"shape \(6,\), with `graph_sizes`"),
        ({"values": batch["values"][:1]}, "one row for each graph"),
        ({"values": batch["values"][:, :1]}, "one row for each mode"),
        ({"mass": batch["mass"][:1]}, "`mass` must have one row for each node"),
        ({"mass": batch["mass"][:, None]}, r"`mass` must have shape \[num_nodes\]"),
        ({"nodes": batch["nodes"][:1]}, "has 54 nodes, but `nodes` has 1"),
        ({"graph_sizes": np.array([12, 41])}, "must add up to the number of nodes"),
    ]:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
            on_batch(layer, batch | change)


def test_under_xla_wrong_sizes_give_nan():
    batch, layer = batch_of(surface(0), surface(1)), LAYERS["heat"]()
    expected = on_batch(layer, batch)
    compiled = tf.function(lambda batch: on_batch(layer, batch), jit_compile=True)
    assert_allclose(compiled(batch), expected, atol=1e-5)
    assert np.isnan(compiled(batch | {"graph_sizes": np.array([12, 41])})).all()


def test_a_fixed_surface_keeps_its_mass_in_a_file_and_in_a_clone(tmp_path):
    signals, x = keras.Input((42, 3)), surface(1).nodes[None]
    basis = layers.FixedSpectrum(gdl.surface_spectrum(lump(1), MODES))(signals)
    model = keras.Model(signals, layers.HeatDiffusion()(signals, basis))
    expected = model(x)
    assert_allclose(keras.models.clone_model(model)(x), expected)
    model.save(tmp_path / "model.keras")
    model.layers[1].mass.assign(np.zeros(42))
    assert_allclose(keras.models.load_model(tmp_path / "model.keras")(x), expected)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_fit_trains_every_weight(policy):
    keras.config.set_dtype_policy(policy)
    meshes, model = [surface(3), surface(1), surface(0)], whole_model()
    before = model.get_weights()
    model.compile(keras.optimizers.Adam(0.03), "mse")
    dataset = gdl.GraphDataset(meshes, [m.positions for m in meshes], batch_size=2)
    losses = model.fit(dataset, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert all((a != b).any() for a, b in zip(before, model.get_weights(), strict=True))


@pytest.mark.slow
def test_exported_files_equal_keras(tmp_path):
    model, small = whole_model(), batch_of(surface(0), surface(1))
    onnx_model = exported(model, tmp_path, threads=4)
    gdl.export_saved_model(model, tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures["serving_default"]
    nothing = {name: array[:0] for name, array in small.items()}
    batches = [
        small,
        batch_of(surface(4), surface(0), surface(3)),
        small | {"graph_sizes": np.array([54, 0])},
        nothing | {"graph_sizes": np.array([0]), "values": small["values"][:1]},
    ]
    for batch in batches:
        expected = model(batch)
        assert_allclose(onnx_model(batch), expected, atol=1e-4, strict=True)
        feed = {name: batch[name] for name in served.structured_input_signature[1]}
        assert_allclose(served(**feed)["output"], expected, atol=1e-4, strict=True)
    for sizes in ([12, 41], [2 * 10**9, 54 - 2 * 10**9], [54]):
        with pytest.raises(Exception, match="invalid_input"):
            onnx_model(small | {"graph_sizes": np.array(sizes)})
