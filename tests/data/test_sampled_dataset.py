import collections
import tracemalloc

import keras
import numpy as np
import pytest
import tensorflow as tf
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
        dataset = SampledDataset(graph, [0] * 30, None, (2, 2), 8, seed=seed, **options)
        return model.fit(dataset, epochs=2, verbose=0).history["loss"]

    inputs = SampledDataset(graph).inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs["nodes"]))
    model.train_step = lambda batch: {"loss": tf.reduce_sum(batch[0]["link"])}
    model.compile("sgd", "mse")
    model.get_metrics_result = dict
    first, second = epochs(1)
    assert first != second
    assert [first, second] == epochs(1, workers=3) != epochs(2)
    assert [first, second] == epochs(1, workers=2, use_multiprocessing=True)


class OwnHop(keras.layers.Layer):
    def __init__(self, backwards=False):
        super().__init__()
        self.ends = (1, 0) if backwards else (0, 1)

    def call(self, x, edges):
        messages = keras.ops.take(x, edges[:, self.ends[0]], 0)
        return keras.ops.segment_sum(messages, edges[:, self.ends[1]], tf.shape(x)[0])


def spline(x, inputs, scale=5.0, **options):
    pseudo = gdl.layers.Cartesian(scale)(inputs["positions"], inputs["edges"])
    return gdl.layers.SplineConv(3, 2, **options)(x, inputs["edges"], pseudo)


def sampled_model(body, **options):
    graph = random_graph(np.random.default_rng(0), 300, 900)
    dataset = SampledDataset(graph, np.ones((300, 3)), range(0, 300, 7), **options)
    inputs = dataset.inputs()
    x = keras.layers.Dense(3)(body(inputs["nodes"], inputs))
    model = keras.Model(inputs, keras.ops.take(x, inputs["queries"], axis=0))
    model.compile(keras.optimizers.SGD(0.0), "mse")
    whole = {**gdl.GraphDataset(graph)[0][0], "queries": np.arange(0, 300, 7)}
    return dataset, model, model(whole)


@pytest.mark.parametrize(
    ("body", "hops"),
    [
        (lambda x, i: x, 0),
        (lambda x, i: spline(x, i, "node") + spline(x, i, aggregation="sum"), 1),
        (lambda x, i: spline(spline(spline(x, i), i), i), 3),
        (lambda x, i: gdl.layers.ChebyshevConv(3, 3)(x, i["edges"]), 3),
        (lambda x, i: OwnHop()(spline(OwnHop()(x, i["edges"]), i), i["edges"]), 3),
    ],
)
def test_predict_and_evaluate_look_as_far_as_the_model(body, hops):
    dataset, model, expected = sampled_model(body, fanouts=(1, 1), batch_size=5)
    assert_allclose(model.predict(dataset, verbose=0), expected, atol=1e-5)
    loss = model.evaluate(dataset, verbose=0)
    assert loss == pytest.approx(np.mean(np.square(expected - 1)), rel=1e-4)
    assert dataset._plan_for(model, "predict") == [None] * max(hops, 2)


class Propagation(keras.layers.Layer):
    """APPNP, over the edges up to a length."""

    def __init__(self, steps, share, cutoff):
        super().__init__()
        self.steps, self.share, self.cutoff = steps, share, cutoff

    def call(self, start, positions, edges):
        ends = tf.gather(positions, edges)
        edges = edges[tf.norm(ends[:, 0] - ends[:, 1], axis=1) < self.cutoff]
        x, count = start, tf.shape(start)[0]
        for _ in range(self.steps):
            messages = tf.gather(x, edges[:, 0])
            mean = tf.math.unsorted_segment_mean(messages, edges[:, 1], count)
            x = (1 - self.share) * start + self.share * mean
        return x


@pytest.mark.parametrize(
    ("steps", "share", "cutoff", "fanouts"),
    [(4, 0.9, 1.5, [2]), (9, 0.01, 1e9, [2]), (20, 0.9, 1e9, [None] * 20)],
    ids=["cutoff", "weak", "deep"],
)
def test_a_layer_of_ones_own_gets_all_its_hops(steps, share, cutoff, fanouts):
    line = np.arange(2000.0)
    graph = Graph.from_points(line[:, None], k=2, nodes=np.sin(line))
    dataset = SampledDataset(graph, nodes=[500, 900], fanouts=fanouts)
    inputs, layer = dataset.inputs(), Propagation(steps, share, cutoff)
    x = layer(inputs["nodes"], inputs["positions"], inputs["edges"])
    model = keras.Model(inputs, keras.ops.take(x, inputs["queries"], axis=0))
    whole = {**gdl.GraphDataset(graph)[0][0], "queries": np.array([500, 900])}
    assert_allclose(model.predict(dataset, verbose=0), model(whole), atol=1e-6)
    assert len(dataset._plan_for(model, "fit")) == steps


def test_fit_draws_for_every_layer_and_refuses_a_sum_over_a_sample():
    dataset, model, _ = sampled_model(
        lambda x, i: spline(spline(spline(x, i), i), i), fanouts=(3, 2)
    )
    assert dataset._plan_for(model, "fit") == [3, 2, 2]
    dataset, model, _ = sampled_model(
        lambda x, i: spline(x, i, aggregation="sum"), fanouts=[2]
    )
    with pytest.raises(ValueError, match="a sum over a sample is too small"):
        model.fit(dataset, verbose=0)


@pytest.mark.parametrize("method", ["fit", "predict"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x, i: spline(x, i, "graph"), r"\(Cartesian\) divides.*fixed `scale`"),
        (
            lambda x, i: gdl.layers.GraphNormalization()(x, i["graph_sizes"]),
            r"\(GraphNormalization\) looks at the whole graph",
        ),
        (lambda x, i: x - keras.ops.mean(x, 0), "a mean over all nodes"),
        (lambda x, i: OwnHop(True)(x, i["edges"]), "against an edge"),
    ],
)
def test_what_looks_beyond_a_sample_is_named(body, cause, method):
    dataset, model, _ = sampled_model(body)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(dataset, verbose=0)


@pytest.mark.parametrize("mask", [np.uint8, np.int64, np.float32, lambda m: 255 * m])
def test_a_mask_of_numbers_is_named(mask):
    with pytest.raises(ValueError, match=r"pass `mask.astype\(bool\)`"):
        SampledDataset(Graph([], num_nodes=6), nodes=mask(np.array([0, 0, 1, 1, 1, 0])))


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
