import collections
import json
from pathlib import Path

import keras
import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl import layers
from tests.export.models import ON_BATCHES, assert_agree
from tests.export.served import saved
from tests.networks import (
    coarsened,
    conv,
    fixed_grid,
    graph_inputs,
    weighted_graph,
)
from tests.support import batch_of, exported


@pytest.fixture(scope="module", params=ON_BATCHES)
def deployed(request, tmp_path_factory):
    keras.utils.set_random_seed(0)
    model = ON_BATCHES[request.param]()
    return model, exported(model, tmp_path_factory.mktemp(request.param), threads=4)


@pytest.mark.parametrize(
    "sizes",
    [[(0, 0)], [(5, 0)], [(1, 1)], [(200, 40)], [(30, 99), (0, 0), (2, 1), (80, 900)]],
    ids=["no nodes", "no edges", "one loop", "isolated nodes", "a batch"],
)
def test_models_agree_with_keras(deployed, sizes):
    model, onnx_model = deployed
    rng = np.random.default_rng(0)
    batch = batch_of(*(weighted_graph(rng, *size) for size in sizes))
    assert_agree(onnx_model(batch), model(batch))


def test_a_node_of_degree_50_000(deployed):
    model, onnx_model = deployed
    # A flat file's searches take quadratic time, and read no edges.
    searches = any(isinstance(x, layers.NearestEdges) for x in model.layers)
    count = 500 if searches else 50_000
    graph = weighted_graph(np.random.default_rng(0), count + 1, 50_000)
    star = np.stack([1 + np.arange(50_000) % count, np.zeros(50_000, int)], 1)
    batch = batch_of(graph.replace(edges=star))
    assert_agree(onnx_model(batch), model(batch))


def test_300_000_edges_on_four_threads_give_one_answer(deployed):
    model, onnx_model = deployed
    batch = batch_of(weighted_graph(np.random.default_rng(0), 300, 300_000))
    expected = model(batch)
    for _ in range(20):
        assert_agree(onnx_model(batch), expected)


def test_no_reduction_runs_over_an_empty_axis(deployed, tmp_path):
    """The CUDA provider refuses those, unlike the CPU's."""
    rng = np.random.default_rng(0)
    batches = [
        batch_of(weighted_graph(rng, *size)) for size in [(0, 0), (5, 0), (2, 9)]
    ]
    assert not empty_reductions(deployed[1].path, batches, tmp_path)


def test_the_search_for_empty_reductions_finds_one(tmp_path):
    x = keras.Input((2,), name="x")
    path = exported(keras.Model(x, keras.ops.sum(x, axis=0)), tmp_path).path
    assert empty_reductions(path, [{"x": np.zeros((0, 2), "float32")}], tmp_path)


def empty_reductions(path, batches, folder):
    """The nodes that made something of nothing, by onnxruntime's profile."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "run")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options)
    for batch in batches:
        session.run(None, {x.name: batch[x.name] for x in session.get_inputs()})
    found = []
    for event in json.loads(Path(session.end_profiling()).read_text()):
        details = event.get("args", {})
        if details.get("op_name", "").startswith("Reduce"):
            [[before], [after]] = (
                details[f"{side}_type_shape"][0].values()
                for side in ("input", "output")
            )
            if before.count(0) > after.count(0):
                found.append(event["name"])
    return found


def test_a_huge_graph_id_sizes_no_array(deployed):
    batch = batch_of(weighted_graph(np.random.default_rng(0), 2, 1))
    with pytest.raises(Exception, match="invalid_input_Row_of_graph_ids"):
        deployed[1]({**batch, "graph_ids": np.full(2, 2 * 10**9)})


@pytest.mark.parametrize(
    "name, value", [("edges", -1), ("edges", 9), ("edges", 2**40), ("graph_ids", -1)]
)
def test_a_bad_index_is_an_error(deployed, name, value):
    for place in (0, 1):
        batch = batch_of(weighted_graph(np.random.default_rng(0), 9, 20))
        batch[name].flat[place] = value
        with pytest.raises(Exception, match="invalid_input"):
            deployed[1](batch)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 2e-7), ("float64", 1e-15)])
def test_angles_have_the_precision_of_their_type(dtype, error, tmp_path):
    keras.config.set_dtype_policy(dtype)
    inputs = {
        "positions": keras.Input((2,), dtype=dtype, name="positions"),
        "edges": keras.Input((2,), dtype="int64", name="edges"),
    }
    onnx_model = exported(keras.Model(inputs, layers.Polar()(**inputs)), tmp_path)
    angles = np.linspace(0, 2 * np.pi, 800, endpoint=False)
    x, y = np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
    feed = {
        "positions": np.insert(np.stack([x, y], 1), 0, 0, axis=0),
        "edges": np.stack([np.arange(1, 801), np.zeros(800, int)], 1),
    }
    expected = np.arctan2(y, x, dtype=float) / (2 * np.pi) % 1
    assert_allclose(onnx_model(feed)[:, 1], expected, rtol=0, atol=error)


def test_clusters_and_coarse_graphs_are_exactly_those_of_keras(tmp_path):
    inputs = graph_inputs()
    outputs = {
        "voxels": layers.VoxelClusters(0.5, origin=0.1)(inputs["positions"]),
        "pairs": layers.GraclusClusters()(inputs["nodes"], inputs["edges"]),
    }
    coarse = coarsened(outputs["pairs"], inputs)
    outputs |= {f"coarse_{name}": tensor for name, tensor in coarse.items()}
    outputs["dense"], outputs["mask"] = layers.ToDense(900)(
        inputs["nodes"], inputs["graph_sizes"]
    )
    model = keras.Model(inputs, outputs)
    onnx_model, rng = exported(model, tmp_path), np.random.default_rng(0)
    batch = batch_of(weighted_graph(rng, 900, 3000), weighted_graph(rng, 20, 30))
    assert_agree(onnx_model(batch), model(batch))
    with pytest.raises(Exception, match="invalid_input_A_graph_has_more_nodes"):
        onnx_model(batch_of(weighted_graph(rng, 901, 0)))


@pytest.mark.parametrize("shape", [(0, 2 * 10**9, 1), (2 * 10**9, 0, 1)])
def test_the_shape_of_an_empty_input_sizes_no_array(shape, tmp_path):
    x, edges = keras.Input((None, 1), name="x"), graph_inputs()["edges"]
    model = keras.Model([x, edges], layers.DegreeCoordinates()(x, edges))
    onnx_model, feed = exported(model, tmp_path), {"edges": np.zeros((0, 2), int)}
    assert onnx_model({**feed, "x": np.zeros((0, 5, 1), "float32")}).shape == (0, 1)
    with pytest.raises(Exception, match="invalid_input_An_empty_x"):
        onnx_model({**feed, "x": np.zeros(shape, "float32")})


def test_a_fixed_graph_is_inside_the_file(tmp_path):
    model = fixed_grid()
    onnx_model = exported(model, tmp_path)
    assert onnx_model.inputs == ["signals"]
    for count in (0, 1, 7):
        signals = np.random.default_rng(0).normal(size=(count, 12, 2)).astype("float32")
        assert_allclose(
            onnx_model({"signals": signals}), model(signals), atol=1e-4, strict=True
        )


@pytest.mark.parametrize("leaves", [0, 50_000])
def test_a_fixed_graph_may_have_no_edges_or_a_hub(leaves, tmp_path):
    star = np.stack([np.arange(1, leaves + 1), np.zeros(leaves, int)], 1)
    graph = gdl.Graph(star, num_nodes=leaves + 2)
    x = keras.Input((leaves + 2, 1), name="x")
    edges = layers.FixedGraph(graph)(x)["edges"]
    y = conv(2)(x, edges, layers.DegreeCoordinates()(x, edges))
    model = keras.Model(x, layers.LocallyConnected(1, graph)(y))
    signals = np.random.default_rng(0).normal(size=(2, leaves + 2, 1)).astype("float32")
    actual = exported(model, tmp_path)({"x": signals})
    assert_agree({"output": actual}, {"output": model(signals)})


@pytest.mark.parametrize("aggregation", ["mean", "max"])
def test_layers_share_their_sorts_and_their_basis(aggregation, tmp_path):
    def operators(widths):
        inputs = graph_inputs()
        x, edges = inputs["nodes"], inputs["edges"]
        pseudo = layers.Cartesian()(inputs["positions"], edges)
        for filters in widths:
            x = conv(filters, aggregation=aggregation)(x, edges, pseudo)
        gdl.export_onnx(keras.Model(inputs, x), tmp_path / "model.onnx")
        graph = ir.load(tmp_path / "model.onnx").graph
        # A loop returns copies of its variables, so large tensors mustn't be any.
        assert all(len(x.outputs) <= 3 for x in graph if x.op_type == "Loop")
        counts = collections.Counter(node.op_type for node in graph.all_nodes())
        return [counts[name] for name in ("TopK", "Floor", "CumSum")]

    assert operators([4, 8, 5]) == operators([4]) != [0, 0, 0]


def test_layers_share_a_sort_but_each_checks_its_own_nodes(tmp_path):
    inputs = {**graph_inputs(), "others": keras.Input((3,), name="others")}
    edges = inputs["edges"]
    outputs = {
        "first": layers.ChebyshevConv(2, 2)(inputs["nodes"], edges),
        "second": layers.ChebyshevConv(2, 2)(inputs["others"], edges),
        "reversed": layers.ChebyshevConv(2, 2)(inputs["nodes"], edges[:, ::-1]),
    }
    model = keras.Model(inputs, outputs)
    onnx_model, rng = exported(model, tmp_path), np.random.default_rng(0)
    graph = ir.load(tmp_path / "model.onnx").graph
    assert [node.op_type for node in graph.all_nodes()].count("TopK") == 2
    batch = {**batch_of(weighted_graph(rng, 9, 40)), "others": np.eye(12, 3, dtype="f")}
    assert_agree(onnx_model(batch), model(batch))
    for name in ("nodes", "others"):
        with pytest.raises(Exception, match="invalid_input_Edge_has"):
            onnx_model({**batch, name: batch[name][:5]})


def test_a_u_net_under_mixed_precision_exports_and_serves(tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = ON_BATCHES["u_net"]()
    batch = batch_of(weighted_graph(np.random.default_rng(0), 40, 200))
    expected = np.asarray(model(batch)["nodes_out"], "float32")
    onnx_model = exported(model, tmp_path, sample=batch)
    assert_allclose(onnx_model(batch)["nodes_out"], expected, atol=0.03)
    served = saved(model, tmp_path)
    # `graph_sizes` reaches a check, but no output.
    assert sorted(served.inputs) == sorted(onnx_model.inputs)
    assert "graph_sizes" not in served.inputs
    assert_allclose(served(batch)["nodes_out"].astype("float32"), expected, atol=0.03)
    batch["edges"][3, 0] = -1
    with pytest.raises(tf.errors.InvalidArgumentError, match="Edge 3 has source -1"):
        served(batch)
