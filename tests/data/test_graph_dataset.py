import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import Graph, GraphDataset
from tests.support import random_graph


def graphs_of(*sizes):
    rng = np.random.default_rng(0)
    return [random_graph(rng, nodes, 2 * nodes) for nodes in sizes]


def features(inputs):
    edges = inputs["edges"]
    pseudo = gdl.layers.Cartesian()(inputs["positions"], edges, inputs["graph_ids"])
    return gdl.layers.SplineConv(2, 3)(inputs["nodes"], edges, pseudo)


def test_a_batch_is_the_disjoint_union():
    graphs = [
        Graph([[0, 1]], [5, 6], graph_data={"heat": 1.5}, edge_data={"kind": [7]}),
        Graph([], graph_data={"heat": 2}, edge_data={"kind": []}),
        Graph([[2, 0]], [7, 8, 9], graph_data={"heat": 3}, edge_data={"kind": [8]}),
    ]
    dataset = GraphDataset(graphs, [[1, 0], [], [0, 1, 2]])
    inputs, labels = dataset[0]
    assert {name: array.tolist() for name, array in inputs.items()} == {
        "edges": [[0, 1], [4, 2]],
        "nodes": [[5], [6], [7], [8], [9]],
        "graph_ids": [0, 0, 2, 2, 2],
        "graph_sizes": [2, 0, 3],
        "heat": [1.5, 2, 3],
        "kind": [7, 8],
    }
    assert labels.tolist() == [1, 0, 0, 1, 2] and labels.dtype == np.int64
    for name, tensor in dataset.inputs().items():
        assert (tensor.name, tensor.dtype) == (name, inputs[name].dtype)
        assert tensor.shape == (None, *inputs[name].shape[1:])


def test_batches_of_changing_size_trace_a_bounded_number_of_times():
    class CountTraces(keras.layers.Layer):
        traces = 0

        def call(self, x):
            CountTraces.traces += 1
            return x

    def traces(*sizes):
        graphs = graphs_of(*sizes)
        labels = [graph.nodes[:, :2] for graph in graphs]
        dataset = GraphDataset(graphs, labels, batch_size=1, label_level="node")
        inputs = dataset.inputs()
        model = keras.Model(inputs, CountTraces()(features(inputs)))
        model.compile("adam", "mse")
        CountTraces.traces = 0
        model.fit(dataset, epochs=2, shuffle=False, verbose=0)
        assert len(model.predict(dataset, verbose=0)) == sum(sizes)
        return CountTraces.traces

    assert traces(3, 3, *range(5, 25)) == traces(3, 3, 5) <= 6


@pytest.mark.parametrize("weighted", [False, True])
def test_the_logged_loss_over_nodes_is_the_whole_sets(weighted):
    graphs = graphs_of(2, 30, 7, 1, 12)
    labels = [graph.nodes[:, :2] * len(graph.nodes) for graph in graphs]
    weights = [1, 0.5, np.arange(7), 2, 3] if weighted else None
    dataset = GraphDataset(graphs, labels, weights, batch_size=2)
    inputs = dataset.inputs()
    model = keras.Model(inputs, features(inputs))
    model.compile(keras.optimizers.SGD(0.0), "mse", metrics=["mae"])
    errors = model.predict(dataset, verbose=0) - np.concatenate(labels)
    scale = np.concatenate([batch[2] for batch in dataset]) if weighted else 1
    expected = [np.mean(scale * np.mean(errors**2, axis=1)), np.mean(np.abs(errors))]
    assert_allclose(model.evaluate(dataset, verbose=0), expected, rtol=1e-5)
    assert_allclose(
        model.fit(dataset, verbose=0).history["loss"], expected[:1], rtol=1e-5
    )


def test_the_logged_loss_over_graphs_is_the_whole_sets():
    graphs = [g.replace(graph_data={"x": [1.0]}) for g in graphs_of(2, 30, 7, 1, 12)]
    dataset = GraphDataset(graphs, np.arange(5.0), batch_size=2)
    inputs = dataset.inputs()
    model = keras.Model(
        inputs, keras.layers.Dense(1, kernel_initializer="zeros")(inputs["x"])
    )
    model.compile(loss="mse")
    assert_allclose(model.evaluate(dataset, verbose=0), np.mean(np.arange(5) ** 2))


def test_labels_that_fit_both_levels_need_a_choice():
    graphs, labels = graphs_of(3, 3), np.zeros((2, 3))
    with pytest.raises(ValueError, match='label_level="node" or label_level="graph"'):
        GraphDataset(graphs, labels)
    assert GraphDataset(graphs, labels, label_level="node")[0][1].shape == (6,)
    assert GraphDataset(graphs, labels, label_level="graph")[0][1].shape == (2, 3)
    assert GraphDataset(graphs_of(3, 4), labels)[0][1].shape == (2, 3)


def test_shuffling_and_augmentation_follow_the_seed_and_the_epoch():
    def jitter(graph, rng):
        return graph.replace(nodes=rng.random((1, 1)))

    def epochs(seed, batch_size):
        options = {"batch_size": batch_size, "shuffle": True, "transform": jitter}
        dataset = GraphDataset(graphs_of(*[1] * 20), range(20), seed=seed, **options)
        for _ in range(2):
            yield [
                (y, v)
                for x, ys in dataset
                for y, v in zip(ys, x["nodes"][:, 0], strict=True)
            ]
            dataset.on_epoch_end()

    first, second = epochs(1, 3)
    assert [first, second] == list(epochs(1, 7)) != list(epochs(2, 3))
    assert (
        sorted(dict(first))
        == list(range(20))
        != list(dict(first))
        != list(dict(second))
    )
    assert len({value for _, value in first + second}) == 40


def test_a_lazy_sequence_is_read_on_demand():
    class Lazy:
        def __init__(self):
            self.read = set()

        def __len__(self):
            return 10**6

        def __getitem__(self, index):
            self.read.add(index)
            return Graph([], num_nodes=index % 5)

    graphs = Lazy()
    inputs, labels = GraphDataset(graphs, range(10**6), batch_size=2)[-1]
    assert graphs.read == {0, 999_998, 999_999} and labels.tolist() == [
        999_998,
        999_999,
    ]
    assert inputs["graph_sizes"].tolist() == [3, 4]


def test_pairs_of_graphs_nest_and_train():
    pairs = [
        {"a": a, "b": b}
        for a, b in zip(graphs_of(3, 4, 9), graphs_of(5, 2, 6), strict=True)
    ]
    labels = [pair["b"].nodes[:, :2] for pair in pairs]
    dataset = GraphDataset(pairs, labels, batch_size=2)
    inputs = dataset.inputs()
    assert inputs["a"]["edges"].name == "a_edges"
    model = keras.Model(inputs, features(inputs["b"]))
    model.compile("adam", "mse")
    model.fit(dataset, verbose=0)
    outputs = dataset.split(model.predict(dataset, verbose=0), "b")
    errors = np.concatenate([o - y for o, y in zip(outputs, labels, strict=True)])
    assert_allclose(model.evaluate(dataset, verbose=0), np.mean(errors**2), rtol=1e-5)


def test_several_outputs_have_their_own_levels_and_weights():
    labels = {"kind": [1, 0], "parts": [[0, 1], [2, 2, 2]]}
    _, y, weights = GraphDataset(graphs_of(2, 3), labels, {"parts": [0.5, 2]})[0]
    assert_array_equal(y["parts"], [0, 1, 2, 2, 2])
    assert {k: v.tolist() for k, v in weights.items()} == {
        "kind": [1, 1],
        "parts": [0.5, 0.5, 2, 2, 2],
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "at least one graph"),
        (([np.eye(2)],), "must be a Graph"),
        ((graphs_of(2, 3), [1]), "each of the 2 graphs"),
        ((graphs_of(2, 3), [[0, 1], [0, 1, 2, 3]]), "graph 1, which has 3 nodes"),
        ((graphs_of(2, 3), [[0], [0, 1, 2]]), "one row for each node"),
        ((graphs_of(2, 3), ["cat", "dog"]), "real numbers"),
        ((graphs_of(2, 3), [0, 1], [[1, 1], [1, 1, 1]]), "must be per graph too"),
        ((graphs_of(2), None, [1]), "need `labels`"),
        (([*graphs_of(2), Graph([])],), "Graph 0 has.*positions.*but graph 1"),
        (
            ([Graph([], np.eye(2)), Graph([], np.eye(3))],),
            r"`nodes`.*\(3,\) for graph 1",
        ),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GraphDataset(*arguments)[0]


def test_faces_are_offset_like_the_edges():
    mesh = Graph.from_mesh(np.eye(4), [[0, 1, 2], [3, 2, 1]])
    graphs = [Graph([], positions=np.eye(4), faces=[]), mesh, mesh.subgraph([]), mesh]
    dataset = GraphDataset(graphs, faces=True)
    faces = [[4, 5, 6], [7, 6, 5], [8, 9, 10], [11, 10, 9]]
    assert dataset[0][0]["faces"].tolist() == faces
    assert dataset.inputs()["faces"].shape == (None, 3)
    assert "faces" not in GraphDataset(graphs)[0][0]
    for graph, message in [
        (mesh.replace(faces=None), "Received: none"),
        (mesh.replace(faces=[[0, 1, 2, 3]]), "Received: 4 corners"),
        (mesh.replace(graph_data={"faces": 2}), "`faces` must name one array"),
    ]:
        with pytest.raises(ValueError, match=message):
            GraphDataset(graph, faces=True)
