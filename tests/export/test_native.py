"""Files of ONNX functions, on stock onnxruntime and with our library."""

import collections
import re

import keras
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl import layers
from keras_gdl.export import functions
from keras_gdl.runtime import library
from keras_gdl.runtime.toolchain import BuildError
from tests.export.models import ON_BATCHES, assert_agree
from tests.networks import conv, fixed_grid, graph_inputs, weighted_graph
from tests.support import ROOT, OnnxModel, batch_of, exported, ramp_feed, ramp_model

SIZES = [[(0, 0)], [(5, 0)], [(30, 99), (0, 0), (2, 1), (300, 9000)]]


def both_ways(model, folder):
    stock = exported(model, folder, native=True)
    return stock, OnnxModel(stock.path, kernels=library.for_onnxruntime())


def calls_in(path):
    nodes = [x for x in onnx.load(path).graph.node if x.domain == "keras_gdl"]
    return collections.Counter(x.op_type.partition("_")[0] for x in nodes)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    keras.utils.set_random_seed(0)
    models = {name: build() for name, build in ON_BATCHES.items()}
    return {
        name: (model, *both_ways(model, tmp_path_factory.mktemp(name)))
        for name, model in models.items()
    }


@pytest.mark.parametrize("name", ON_BATCHES)
def test_a_file_agrees_with_keras_with_and_without_the_library(deployed, name):
    model, stock, native = deployed[name]
    rng = np.random.default_rng(0)
    for sizes in SIZES:
        batch = batch_of(*(weighted_graph(rng, *size) for size in sizes))
        expected = model(batch)
        assert_agree(stock(batch), expected)
        assert_agree(native(batch), expected)
    batch["edges"][0, 1] = 2**40
    with pytest.raises(Exception, match="invalid_input_Edge_has_target"):
        stock(batch)
    with pytest.raises(Exception, match=r"Edge.has.target|Edge 0 has target"):
        native(batch)


def test_the_models_call_every_function_of_the_manual(deployed):
    page = (ROOT / "docs" / "onnx-functions.md").read_text("utf-8")
    listed = re.findall(r"(?m)^(?:### |\| `)([A-Z]\w+)", page)
    called = {
        name for _, stock, _ in deployed.values() for name in calls_in(stock.path)
    }
    assert called == set(listed)


def test_it_has_the_inputs_of_the_flat_file(deployed, tmp_path):
    # This model coarsens `edge_weights`, but never uses them.
    model, stock, _ = deployed["voxel_classifier"]
    flat = exported(model, tmp_path)
    assert stock.inputs == flat.inputs and "edge_weights" not in flat.inputs
    assert not calls_in(flat.path) and not onnx.load(flat.path).functions


def test_layers_on_one_geometry_share_a_plan_whatever_their_counts(tmp_path):
    inputs = {**graph_inputs(), "more": keras.Input((3,), name="more")}
    edges, pseudo = inputs["edges"], inputs["edge_weights"]
    x = inputs["nodes"]
    for filters in (3, 3, 1):
        x = conv(filters, 2)(keras.layers.Dense(3)(x), edges, pseudo)
    outputs = {"x": x, "y": conv(3, 2)(inputs["more"], edges, pseudo)}
    model = keras.Model(inputs, outputs)
    stock, native = both_ways(model, tmp_path)
    assert calls_in(stock.path) == {"SplinePlan": 1, "SplineConv": 4}
    batch = batch_of(weighted_graph(np.random.default_rng(0), 9, 40))
    batch["more"] = np.eye(12, 3, dtype="float32")
    for served, error in [(stock, "invalid_input_Edge_has"), (native, r"Edge \d+ has")]:
        assert_agree(served(batch), model(batch))
        with pytest.raises(Exception, match=error):
            served({**batch, "more": batch["more"][:5]})


@pytest.mark.parametrize("native", [False, True])
def test_one_body_serves_graphs_of_different_sizes(native, tmp_path):
    graph = inputs = graph_inputs()
    x = inputs["nodes"]
    for _ in range(2):
        clusters = layers.GraclusClusters()(x, graph["edges"])
        x = layers.ClusterPooling()(x, clusters)
        graph = layers.CoarseGraph()(clusters, graph["edges"])
    model = keras.Model(inputs, {"x": x, "coarse": graph["edges"]})
    served = exported(model, tmp_path, native=native)
    assert b"unk__" not in served.path.read_bytes()
    batch = batch_of(weighted_graph(np.random.default_rng(0), 200, 900))
    assert_agree(served(batch), model(batch))


def test_signals_on_a_fixed_graph(tmp_path):
    model, rng = fixed_grid(), np.random.default_rng(0)
    for served in both_ways(model, tmp_path):
        assert calls_in(served.path).keys() == {
            "SplinePlan",
            "SplineConv",
            "ClusterPooling",
        }
        for count in (0, 7):
            x = rng.normal(size=(count, 12, 2)).astype("float32")
            assert_allclose(served({"signals": x}), model(x), atol=1e-4, strict=True)


def test_float64_positions_reach_the_kernels(tmp_path):
    inputs = {**graph_inputs(), "positions": keras.Input((3,), dtype="float64")}
    pseudo = layers.Distance()(inputs["positions"], inputs["edges"])
    y = layers.ClusterPooling()(pseudo, inputs["edges"][:, 1])
    path = exported(keras.Model(inputs, y), tmp_path, native=True).path
    assert calls_in(path) == {"EdgeCoordinatesF64": 1, "ClusterPooling": 1}


def test_the_sample_is_compared_with_the_library_too(tmp_path, monkeypatch):
    def with_a_wrong_attribute(*arguments, sound=functions.spline_conv):
        node = sound(*arguments)
        return node._replace(attributes={**node.attributes, "activation": "relu"})

    model, sample = ramp_model(), ramp_feed([-1, 2])
    gdl.export_onnx(model, tmp_path / "model.onnx", sample, native=True)
    monkeypatch.setattr(functions, "spline_conv", with_a_wrong_attribute)
    with pytest.raises(ValueError, match="file with the library disagrees"):
        gdl.export_onnx(model, tmp_path / "model.onnx", sample, native=True)


def test_without_a_compiler_the_file_is_written_with_a_warning(tmp_path, monkeypatch):
    def fail():
        raise BuildError("No compiler.")

    monkeypatch.setattr(library, "for_onnxruntime", fail)
    with pytest.warns(UserWarning, match="without the library alone. No compiler"):
        served = exported(ramp_model(), tmp_path, sample=ramp_feed(), native=True)
    assert served(ramp_feed()).tolist() == [[0], [15]]


def test_more_bodies_than_a_library_has_names_for_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(functions, "MAX_BODIES", 1)
    inputs = graph_inputs()
    pool = [layers.GlobalGraphPooling(name) for name in ("sum", "mean")]
    outputs = [layer(inputs["nodes"], inputs["graph_sizes"]) for layer in pool]
    with pytest.raises(ValueError, match="uses of `GraphPooling`"):
        exported(keras.Model(inputs, outputs), tmp_path, native=True)
