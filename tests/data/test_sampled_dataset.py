import collections
import tracemalloc

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import keras_gdl as gdl
from keras_gdl import Graph, SampledDataset
from keras_gdl.graph import sampling
from tests.support import random_graph

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def numbered(graph):
    """With each node's and edge's number as data."""
    return graph.replace(
        node_data={"node": np.arange(graph.num_nodes)},
        edge_data={"link": np.arange(len(graph.edges))},
    )


def two_layers(inputs):
    x, edges = inputs["nodes"], inputs["edges"]
    pseudo = gdl.layers.Cartesian(scale=5.0)(inputs["positions"], edges)
    for filters in (4, 2):
        x = gdl.layers.SplineConv(filters, 3, activation="tanh")(x, edges, pseudo)
    return keras.Model(inputs, keras.ops.take(x, inputs["queries"], axis=0))


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_follows_the_definition(seed, monkeypatch):
    monkeypatch.setattr(sampling, "_CHUNK", 7)
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 40)
    graph = random_graph(rng, count, rng.integers(8 * count))
    if seed % 2:
        graph = graph.replace(edges=graph.edges[np.argsort(graph.edges[:, 1])])
    graph, nodes = numbered(graph), rng.integers(count, size=7)
    fanouts = rng.choice([None, 0, 1, 2, 3, 5], rng.integers(4)).tolist()
    degrees = np.bincount(graph.edges[:, 1], minlength=count)
    dataset = SampledDataset(graph, 10 * np.arange(count), nodes, fanouts, 3)
    for index, (inputs, labels) in enumerate(dataset):
        queries, edges = nodes[3 * index :][:3], inputs["node"][inputs["edges"]]
        assert_array_equal(inputs["node"][inputs["queries"]], queries)
        assert_array_equal(labels, 10 * queries)
        assert_array_equal(inputs["positions"], graph.positions[inputs["node"]])
        assert_array_equal(edges, graph.edges[inputs["link"]])
        assert len(set(inputs["link"])) == len(edges)
        reached, frontier, expected = set(queries), set(queries), np.zeros(count)
        for fanout in fanouts:
            for node in frontier:
                expected[node] = min(degrees[node], 999 if fanout is None else fanout)
            frontier = {a for a, b in edges if b in frontier} - reached
            reached |= frontier
        assert_array_equal(np.bincount(edges[:, 1], minlength=count), expected)
        assert sorted(reached) == inputs["node"].tolist()
        assert inputs["graph_sizes"].tolist() == [len(reached)]


def test_full_fanouts_give_the_whole_graphs_results(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.random((200, 2))
    graph = random_graph(rng, 200, 600, node_data={"truth": truth})
    gdl.save_graphs(tmp_path, [graph])
    nodes = rng.permutation(200)[:50]
    [stored] = gdl.load_graphs(tmp_path)
    dataset = SampledDataset(stored, "truth", nodes, (None, None), 16, shuffle=True)
    assert "truth" not in dataset.inputs()
    model = two_layers(dataset.inputs())
    model.compile(keras.optimizers.SGD(0.0), "mse")
    whole, _ = gdl.GraphDataset(graph, "truth")[0]
    expected = model({**whole, "queries": nodes}).numpy()
    assert_allclose(model.predict(dataset, verbose=0), expected, rtol=0, atol=1e-5)
    logs = model.fit(dataset, validation_data=dataset, verbose=0).history
    loss = np.mean((expected - truth[nodes]) ** 2)
    assert_allclose([logs["loss"], logs["val_loss"]], loss, rtol=1e-5)


@pytest.mark.parametrize(("fanout", "subsets"), [(1, 6), (3, 20), (4, 15)])
def test_every_subset_of_the_edges_is_as_likely(fanout, subsets):
    edges = [(source, target) for target in range(6, 4006) for source in range(6)]
    graph = numbered(Graph(edges))
    [(inputs,)] = SampledDataset(graph, None, None, [fanout], 4006, seed=0)
    drawn = collections.Counter(map(tuple, inputs["link"].reshape(-1, fanout) % 6))
    assert len(drawn) == subsets and stats.chisquare([*drawn.values()]).pvalue > 1e-3


def test_draws_follow_the_seed_and_the_epoch_with_any_workers():
    graph = numbered(random_graph(np.random.default_rng(0), 30, 600))

    def epochs(seed, **options):
        dataset = SampledDataset(graph, None, None, (2, 2), 8, seed=seed, **options)
        return [model.predict(dataset, verbose=0).tolist() for _ in range(2)]

    inputs = SampledDataset(graph).inputs()
    model = keras.Model(inputs, keras.layers.Identity()(inputs["link"]))
    first, second = epochs(1)
    assert first != second
    assert [first, second] == epochs(1, workers=3) != epochs(2)
    assert [first, second] == epochs(1, workers=2, use_multiprocessing=True)


def test_a_hub_costs_its_fanout_and_the_graphs_size_nothing():
    leaves = np.arange(1, 500_000)
    star = Graph(np.stack([leaves, 0 * leaves], 1), positions=np.arange(500_000.0))
    dataset = SampledDataset(star, np.ones(500_000, int), [0])
    tracemalloc.start()
    inputs, _ = dataset[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(inputs["edges"]) == 10 and peak < 100_000


def test_several_outputs_and_a_mask():
    graph = Graph([[0, 1]], node_data={"part": np.uint8([4, 5, 6])})
    labels = {"part": "part", "height": [0.5, 1, 2]}
    _, labels = SampledDataset(graph, labels, [True, False, True])[0]
    assert_array_equal(labels["part"], [4, 6], strict=True)
    assert_array_equal(labels["height"], np.float32([0.5, 2]), strict=True)


def test_it_serves_as_the_sample_of_an_export(tmp_path):
    dataset = SampledDataset(
        random_graph(np.random.default_rng(0), 20, 60), nodes=[3, 1]
    )
    gdl.export_onnx(two_layers(dataset.inputs()), tmp_path / "m.onnx", sample=dataset)
    assert (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": [Graph([])]}, "must be a Graph"),
        ({"graph": Graph([[0, 1]], graph_data={"queries": 1})}, "the name `queries`"),
        ({"labels": [1], "nodes": [0]}, "each of the graph's 2 nodes"),
        ({"labels": "part"}, "a key of `node_data`"),
        ({"nodes": []}, "at least one node"),
        ({"nodes": [2]}, "entry 0 has node 2"),
        ({"fanouts": 10}, "for each convolution"),
        ({"fanouts": (10, -1)}, "`fanouts` must be an integer"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SampledDataset(**{"graph": Graph([[0, 1]]), **options})
