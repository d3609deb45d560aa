"""Labels stay on their nodes and edges, and the logged loss is the whole set's."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import Graph, GraphDataset
from tests.support import random_mesh

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LEVELS = ("node", "edge", "graph")


def marked_graph(rng, count):
    """Each level has an input `*_x`, a label that is twice that, and a weight."""
    edges = rng.integers(max(count, 1), size=(3 * count, 2))
    shapes = {"node": (count,), "edge": (len(edges),), "graph": ()}
    data = {}
    for level, shape in shapes.items():
        x = rng.random(shape, np.float32)
        named = {"x": x, "y": 2 * x, "w": x * (x > 0.3)}
        data[f"{level}_data"] = {f"{level}_{k}": a for k, a in named.items()}
    return Graph(edges, **data)


def crop(graph, rng):
    return graph.subgraph(rng.permutation(graph.num_nodes)[: rng.integers(12)])


def passing_on(dataset, name):
    inputs = dataset.inputs()
    return keras.Model(inputs, keras.layers.Reshape((1,))(inputs[name]))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    "reduction", ["sum_over_batch_size", "mean_with_sample_weight"]
)
def test_any_order_crop_or_batch_size_keeps_the_labels_and_the_loss(level, reduction):
    rng = np.random.default_rng(LEVELS.index(level))
    graphs = [marked_graph(rng, count) for count in rng.integers(15, size=11)]
    x, y, w = (f"{level}_{name}" for name in "xyw")
    model = passing_on(GraphDataset(graphs, y, w), x)
    model.compile(loss=keras.losses.MeanAbsoluteError(reduction))
    losses = []
    for batch_size in (11, 1, 4):
        dataset = GraphDataset(graphs, y, w, batch_size, batch_size < 11, 0, crop)
        losses.append(model.evaluate(dataset, verbose=0))
        dataset.set_epoch(0)
        for inputs, labels, weights in dataset:
            assert not {y, w} & inputs.keys()
            assert_array_equal(labels, 2 * inputs[x])
            assert_array_equal(weights, inputs[x] * (inputs[x] > 0.3))
        if batch_size == 11:
            divisor = weights.sum() if "weight" in reduction else len(weights)
            expected = (inputs[x] * weights).sum() / divisor
    assert_allclose(losses, expected, rtol=1e-5)


def two_graphs(outputs):
    return [Graph([], np.tile(output, (4, 1))) for output in outputs]


MASKS = [np.arange(4) < 3, np.arange(4) < 1]
BY_WEIGHT = keras.losses.MeanAbsoluteError("mean_with_sample_weight")


@pytest.mark.parametrize("scale", [1, 1e-7, 1e7])
@pytest.mark.parametrize("options", [{}, {"workers": 2}])
def test_the_loss_of_masked_nodes_is_the_same_at_any_batch_size(scale, options):
    labels, weights = [np.full(4, 1.0), np.full(4, 5.0)], np.multiply(MASKS, scale)
    graphs = two_graphs([0.0, 0.0])
    dataset = GraphDataset(graphs, labels, weights, 1, label_level="node", **options)
    inputs = dataset.inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs["nodes"]))
    model.compile(keras.optimizers.SGD(0.0), gdl.GlobalLoss(BY_WEIGHT))
    logs = model.fit(dataset, validation_data=dataset, epochs=2, verbose=0).history
    assert_allclose([logs["loss"], logs["val_loss"]], 2, rtol=1e-5)
    assert dataset[0][0].keys() == inputs.keys()
    assert len(model.predict(dataset, verbose=0)) == 8


ENTROPY = keras.losses.SparseCategoricalCrossentropy


@pytest.mark.parametrize(
    ("loss", "weights", "expected"),
    [
        (ENTROPY(ignore_class=-1), None, 2),
        (ENTROPY(ignore_class=-1), [1, 3], 4.5),
        (ENTROPY(ignore_class=-1, reduction="mean_with_sample_weight"), [1, 3], 3),
        (
            functools.partial(
                keras.losses.sparse_categorical_crossentropy, ignore_class=-1
            ),
            None,
            2,
        ),
    ],
)
def test_ignored_labels_do_not_count(loss, weights, expected):
    graphs = two_graphs([[np.exp(-error), 1 - np.exp(-error)] for error in (1, 5)])
    labels = np.where(MASKS, 0, -1)
    for batch_size in (1, 2):
        dataset = GraphDataset(graphs, labels, weights, batch_size, label_level="node")
        inputs = dataset.inputs()
        model = keras.Model(inputs, keras.layers.Identity()(inputs["nodes"]))
        model.compile(loss=loss)
        assert model.evaluate(dataset, verbose=0) == pytest.approx(expected, 1e-5)


def test_class_weights_count_as_sample_weights_do():
    pairs = [{"a": Graph([], [0.0])}] * 2
    dataset = GraphDataset(pairs, [1, 5], batch_size=1)
    inputs = dataset.inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs["a"]["nodes"]))
    model.compile(keras.optimizers.SGD(0.0), BY_WEIGHT)
    run = model.fit(dataset, class_weight={1: 3.0}, verbose=0)
    assert run.history["loss"] == pytest.approx([2])


def test_keys_and_sequences_mix():
    graphs = [
        Graph([[0, 1]], node_data={"part": [4, 5]}, graph_data={"trust": [0.5]}),
        Graph([], node_data={"part": [6]}, graph_data={"trust": [2]}),
    ]
    labels = {"parts": "part", "kind": [1, 0], "links": [[7], []]}
    dataset = GraphDataset(
        graphs,
        labels,
        {"parts": "trust", "links": [3, 4]},
        label_level={"links": "edge"},
    )
    inputs, labels, weights = keras.tree.map_structure(np.ndarray.tolist, dataset[0])
    assert labels == {"parts": [4, 5, 6], "kind": [1, 0], "links": [7]}
    assert weights == {"parts": [0.5, 0.5, 2], "kind": [1, 1], "links": [3]}
    assert inputs.keys() == {"edges", "nodes", "graph_ids", "graph_sizes"}


def test_a_transform_may_make_the_labels():
    def hide(graph, rng):
        return graph.replace(nodes=None, node_data={"truth": graph.nodes})

    dataset = GraphDataset(Graph([], [3.0, 4.0]), "truth", transform=hide)
    assert dataset[0][1].tolist() == [[3], [4]]


def test_a_key_in_several_members_needs_a_choice():
    pair = {k: Graph([], node_data={"y": y}) for k, y in [("a", [1]), ("b", [2, 3])]}
    with pytest.raises(ValueError, match=r"Choose from \['a/y', 'b/y'\]"):
        GraphDataset([pair], "y")
    inputs, labels = GraphDataset([pair], "b/y")[0]
    assert labels.tolist() == [2, 3] and "y" in inputs["a"] and "y" not in inputs["b"]


def test_labels_on_edges_are_batched_and_split():
    graphs = [Graph([[0, 1]] * count, edge_weights=range(count)) for count in (3, 1)]
    dataset = GraphDataset(graphs, [[7, 8, 9], [6]], label_level="edge")
    assert dataset[0][1].tolist() == [7, 8, 9, 6]
    rows = passing_on(dataset, "edge_weights").predict(dataset, verbose=0)[:, 0]
    assert [part.tolist() for part in dataset.split(rows)] == [[0, 1, 2], [0]]
    lone = GraphDataset(graphs[0], [7, 8, 9], [1, 0, 1], label_level="edge")
    assert [x.tolist() for x in lone[0][1:]] == [[7, 8, 9], [1, 0, 1]]


def transformed(change, labels, level="node"):
    points = np.random.default_rng(0).random((30, 2))
    graph = Graph.from_points(points, k=2, edge_weights=np.arange(60))
    options = {"transform": change, "label_level": level, "seed": 0}
    return GraphDataset(graph, labels(graph), labels(graph), **options)[0]


@pytest.mark.parametrize("count", [30, 20])
def test_labels_and_weights_in_a_sequence_follow_a_subgraph(count):
    def change(graph, rng):
        part = graph.subgraph(rng.permutation(30)[:count])
        return part.replace(positions=-part.positions)

    inputs, *rows = transformed(change, lambda graph: graph.positions[:, 0])
    assert_array_equal(rows, [-inputs["positions"][:, 0]] * 2)
    inputs, *rows = transformed(change, lambda graph: graph.edge_weights, "edge")
    assert_array_equal(rows, [inputs["edge_weights"]] * 2)
    assert not [name for name in inputs if "label" in name]


TURN = [[0.6, 0.8], [-0.8, 0.6]]


@pytest.mark.parametrize(
    "move",
    [
        lambda p, rng: p[:20],
        lambda p, rng: p[::-1],
        lambda p, rng: p[[1, 0, *range(2, 30)]] @ TURN,
        lambda p, rng: rng.permutation(p) @ TURN + rng.normal(0, 0.02, p.shape),
        lambda p, rng: p[p[:, 0].argsort()] + rng.normal(0, 0.02, p.shape),
    ],
)
def test_labels_that_a_transform_leaves_behind_are_refused(move):
    def change(graph, rng):
        return Graph.from_points(move(graph.positions, rng), k=3)

    with pytest.raises(ValueError, match=r"reorders the nodes.*`node_data`"):
        transformed(change, lambda _: range(30))


def test_a_transform_that_moves_no_row_keeps_the_labels():
    def change(graph, rng):
        return Graph.from_points(
            graph.positions @ TURN + rng.normal(0, 0.03, (30, 2)), k=3
        )

    assert transformed(change, lambda _: range(30))[1].tolist() == [*range(30)]
    with pytest.raises(ValueError, match=r"reorders the edges.*`edge_data`"):
        transformed(
            lambda g, _: g.replace(edges=g.edges[::-1]), lambda _: range(60), "edge"
        )


LINE = np.linspace([0, 0, 0], [10, 0, 0], 200)
SHEET = Graph.from_grid((12, 12, 1)).positions - [5.5, 5.5, 0]


def jittered(points, rng):
    return points + rng.normal(0, 0.1, points.shape)


def labels_after(change, points, edges=()):
    graph, labels = Graph(edges, positions=points), range(len(points))
    return GraphDataset(graph, labels, transform=change, seed=0)[0][1].tolist()


@pytest.mark.parametrize("points", [LINE, SHEET], ids=["line", "sheet"])
@pytest.mark.parametrize("way", ["replace", "rebuild", "crop", "linked"])
def test_labels_are_refused_after_jitter_and_a_sort(points, way):
    def change(graph, rng):
        graph = graph.subgraph(np.arange(9, 99)) if way == "crop" else graph
        moved = jittered(graph.positions, rng)
        moved = moved[moved[:, 0].argsort()]
        if way == "rebuild":
            return Graph.from_points(moved, k=8)
        return graph.replace(positions=moved)

    with pytest.raises(ValueError, match="reorders the nodes"):
        labels_after(change, points, [[0, 1]] * (way == "linked"))


@pytest.mark.parametrize("points", [LINE, SHEET, SHEET[[0, 11, 77, 143]]])
def test_flat_and_symmetric_clouds_keep_their_labels(points):
    def turn(graph, rng):
        around_z = [[0, 1, 0], [-1, 0, 0], [0, 0, 1]]
        return graph.replace(positions=jittered(graph.positions @ around_z, rng))

    def mirror(graph, rng):
        return Graph.from_points(graph.positions * [-1, 1, 1], k=3)

    for change in (turn, mirror):
        assert labels_after(change, points) == [*range(len(points))]


def test_a_reversal_is_not_taken_for_a_mirror():
    with pytest.raises(ValueError, match="reorders the nodes"):
        labels_after(lambda g, _: Graph.from_points(g.positions[::-1], radius=1), SHEET)


def test_a_transform_sees_only_the_graphs_own_data():
    def change(graph, rng):
        assert not graph.node_data and not graph.edge_data
        return graph.subgraph([2, 0]).replace(node_data={"new": [1, 2]})

    assert labels_after(change, LINE) == [2, 0]


@pytest.mark.parametrize("sizes", [[10], [10, 10], [10, 12]])
def test_labels_for_faces_are_named(sizes):
    meshes = [random_mesh(np.random.default_rng(0), size) for size in sizes]
    labels = [np.zeros(len(mesh.faces)) for mesh in meshes]
    for given in [labels, labels[0]][: 1 + (len(sizes) == 1)]:
        with pytest.raises(ValueError, match="one for each of the faces"):
            GraphDataset(meshes, given)


def two_outputs(batch_size, **options):
    rng = np.random.default_rng(0)
    graphs = [marked_graph(rng, count) for count in (1, 40, 3, 0, 17, 5, 9)]
    labels = {"node": "node_y", "graph": "graph_y"}
    dataset = GraphDataset(graphs, labels, batch_size=batch_size, **options)
    inputs = dataset.inputs()
    dense = keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")
    outputs = {name: dense(inputs[f"{name}_x"][:, None]) for name in labels}
    return graphs, dataset, keras.Model(inputs, outputs)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("batch_size", [1, 3, 7])
def test_each_outputs_loss_is_the_whole_sets(batch_size, reduction):
    graphs, dataset, model = two_outputs(batch_size)
    losses = {"node": keras.losses.MeanAbsoluteError(reduction), "graph": "mse"}
    model.compile(keras.optimizers.SGD(0.0), losses, {"node": 2.0, "graph": 3.0})
    node = getattr(np, reduction)(
        np.concatenate([g.node_data["node_x"] for g in graphs])
    )
    graph = np.mean([g.graph_data["graph_x"] ** 2 for g in graphs])
    expected = {
        "loss": 2 * node + 3 * graph + 0.01,
        "node_loss": node,
        "graph_loss": graph,
    }
    for _ in range(2):
        logs = model.evaluate(dataset, verbose=0, return_dict=True)
        assert logs == pytest.approx(expected, rel=1e-5)


def logged(loss, sizes, combine=lambda loss, y: loss(y)):
    """The nodes of a graph count from 1, and so do their errors."""

    class Passing(keras.Model):
        def call(self, inputs):
            return inputs["nodes"]

        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            return combine(functools.partial(super().compute_loss, x, y), y_pred)

    graphs = [Graph([], np.arange(n) + 1, node_data={"y": np.zeros(n)}) for n in sizes]
    (model := Passing()).compile(loss=loss)
    return model.evaluate(GraphDataset(graphs, "y", batch_size=2), verbose=0)


@pytest.mark.parametrize("reduction", ["mean", "sum", None])
@pytest.mark.parametrize(
    ("combine", "factor"),
    [
        (lambda loss, y: 3 * loss(y), 3),
        (lambda loss, y: loss(y) + loss(3 * y) / 2, 2.5),
        (lambda loss, y: tf.cond(y[0, 0] > 0, lambda: loss(y), lambda: loss(0 * y)), 1),
    ],
    ids=["once", "twice", "in a branch"],
)
def test_any_use_of_the_compiled_loss_logs_the_whole_sets(combine, factor, reduction):
    found = logged(keras.losses.MeanAbsoluteError(reduction), range(1, 6), combine)
    assert found == pytest.approx(factor * 35 / (1 if reduction == "sum" else 15))


@pytest.mark.parametrize("sizes", [[0, 0, 2, 3], [2, 3, 0, 0]])
@pytest.mark.parametrize("loss", ["mae", lambda y, p: keras.ops.mean(abs(y - p))])
def test_an_empty_batch_leaves_the_logged_loss(loss, sizes):
    assert logged(loss, sizes) == pytest.approx(1.8)


def test_each_output_is_split():
    graphs, dataset, model = two_outputs(3, shuffle=True)
    rows = model.predict(dataset, verbose=0)
    parts = dataset.split(rows)
    for graph, nodes, whole in zip(graphs, parts["node"], parts["graph"], strict=True):
        assert_array_equal(nodes[:, 0], graph.node_data["node_x"])
        assert_array_equal(whole, [[graph.graph_data["graph_x"]]])
    listed = dataset.split([rows["node"], rows["graph"]])
    keras.tree.map_structure(
        assert_array_equal, listed, [parts["node"], parts["graph"]]
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_predict_keeps_the_order_and_split_follows_the_crop(workers):
    graphs = [Graph([], np.full(9, number)) for number in range(9)]
    dataset = GraphDataset(graphs, None, None, 2, True, 0, crop, workers=workers)
    with pytest.raises(ValueError, match="shuffle=False"):
        dataset.split([])
    model = passing_on(dataset, "nodes")
    for _ in range(2):
        parts = dataset.split(model.predict(dataset, verbose=0))
        assert len({len(part) for part in parts}) > 2
        assert all((part == number).all() for number, part in enumerate(parts))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "nodes"}, r"Received: 'nodes'. Choose from \['node_x', "),
        ({"labels": "node_y", "label_level": "edge"}, "must agree on the level"),
        ({"labels": "node_y", "sample_weights": "edge_w"}, "must agree on the level"),
        ({"labels": [range(6), range(9)]}, "one row for each node"),
        ({"labels": [range(6), range(8)], "label_level": "edge"}, "which has 9 edges"),
    ],
)
def test_bad_labels_are_explained(options, message):
    graphs = [marked_graph(np.random.default_rng(0), count) for count in (2, 3)]
    with pytest.raises(ValueError, match=message):
        GraphDataset(graphs, **options)[0]


def test_a_subclassed_model_that_logs_a_masked_loss_saves_and_loads(tmp_path):
    class Doubler(keras.Model):
        def call(self, inputs):
            return 2 * inputs["nodes"]

    graphs, options = two_graphs([0.5, 2.5]), {"batch_size": 1, "label_level": "node"}
    dataset = GraphDataset(graphs, np.zeros((2, 4)), MASKS, **options)
    model = Doubler()
    model.compile(loss=BY_WEIGHT)
    assert model.evaluate(dataset, verbose=0) == pytest.approx(2)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Doubler": Doubler})
    assert loaded.evaluate(dataset, verbose=0) == pytest.approx(2)
