import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests.export.served import saved
from tests.support import exported, random_graph


def cloud(count, offset=0):
    rng = np.random.default_rng(count)
    positions = rng.random((count, 3)) * 4 + offset
    return gdl.Graph(
        [], positions=positions, node_data={"heat": rng.random((count, 1))}
    )


def test_a_model_of_tiles_serves_raw_points_on_a_map(tmp_path):
    tiles = gdl.TiledDataset(cloud(80, 5e6), size=2, margin=1, batch_size=3)
    inputs = tiles.inputs()
    edges = gdl.layers.NearestEdges(3)(inputs["positions"], inputs["graph_ids"])
    pseudo = gdl.layers.Cartesian()(inputs["positions"], edges, inputs["graph_ids"])
    x = gdl.layers.GraphNormalization()(inputs["heat"], inputs["graph_sizes"])
    model = keras.Model(inputs, gdl.layers.SplineConv(2, 2)(x, edges, pseudo))
    served = exported(model, tmp_path, sample=tiles, native=True, one_graph=True)
    assert {x.name: x.shape[0] for x in served.session.get_inputs()} == {
        "heat": "nodes",
        "positions": "nodes",
    }
    for count in (30, 1, 0):
        batch = gdl.GraphDataset([cloud(count, 5e6)])[0][0]
        feed = {"positions": cloud(count, 5e6).positions, "heat": batch["heat"]}
        assert_allclose(served(feed), model(batch), atol=1e-5)


@pytest.mark.parametrize("export", [exported, saved])
def test_each_graph_of_a_pair_is_counted_by_an_input_that_is_read(tmp_path, export):
    pairs = gdl.GraphDataset([{"a": cloud(5), "b": cloud(7)}] * 2)
    inputs, pool = pairs.inputs(), gdl.layers.GlobalGraphPooling("mean")
    a = pool(inputs["a"]["heat"], inputs["a"]["graph_sizes"])
    b = pool(inputs["b"]["nodes"], inputs["b"]["graph_sizes"])
    model = keras.Model(inputs, {"gap": a - b})
    served = export(model, tmp_path, sample=pairs, one_graph=True)
    assert sorted(served.inputs) == ["a_heat", "b_nodes"]
    feed = {"a_heat": np.float32([[1], [5]]), "b_nodes": np.ones((3, 1), "float32")}
    assert served(feed)["gap"].tolist() == [[2]]


@pytest.mark.parametrize("has_sample", [False, True])
def test_neither_a_sample_nor_its_graph_sizes_are_needed(tmp_path, has_sample):
    inputs = gdl.GraphDataset(random_graph(np.random.default_rng(0), 2, 1)).inputs()
    inputs = {name: inputs[name] for name in ("nodes", "graph_sizes")}
    model = keras.Model(inputs, gdl.layers.GlobalGraphPooling("sum")(*inputs.values()))
    feed = {"nodes": np.ones((4, 3), "float32")}
    served = exported(
        model, tmp_path, sample=feed if has_sample else None, one_graph=True
    )
    assert served(feed).tolist() == [[4, 4, 4]]


def test_a_model_without_an_array_of_its_nodes_is_refused(tmp_path):
    sizes = keras.Input((), dtype="int64", name="graph_sizes")
    with pytest.raises(ValueError, match="needs an input `positions` or `nodes`"):
        exported(keras.Model(sizes, 2 * sizes), tmp_path, one_graph=True)
    assert not list(tmp_path.iterdir())
