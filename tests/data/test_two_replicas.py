"""On the two logical devices that the root's conftest.py makes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests.data.test_sampled_dataset import two_layers
from tests.networks import ON_BATCHES, weighted_graph
from tests.support import random_graph, two_replicas

TWO = two_replicas()
ONE = tf.distribute.get_strategy()
CLOSE = {"rtol": 0, "atol": 1e-5}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def jitter(graph, rng):
    return graph.replace(nodes=graph.nodes + rng.normal(0, 0.1, graph.nodes.shape))


def data(**options):
    """The replicas get two graphs and one, twice, and then one graph and none."""
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, n, 3 * n) for n in (4, 30, 2, 0, 7, 19, 11)]
    labels = {
        "node": [rng.integers(-1, 3, graph.num_nodes) for graph in graphs],
        "graph": rng.normal(size=7),
    }
    weights = {"graph": rng.random(7)}
    return gdl.GraphDataset(graphs, labels, weights, batch_size=3, seed=0, **options)


def compiled(strategy, wrap=gdl.GlobalLoss):
    keras.utils.set_random_seed(0)
    with strategy.scope():
        inputs = data().inputs()
        edges = inputs["edges"]
        pseudo = gdl.layers.Cartesian()(inputs["positions"], edges, inputs["graph_ids"])
        conv = gdl.layers.SplineConv(4, 3, kernel_regularizer="l2")
        x = conv(inputs["nodes"], edges, pseudo)
        x = keras.layers.BatchNormalization(synchronized=True)(x)
        pooled = gdl.layers.GlobalGraphPooling()(x, inputs["graph_sizes"])
        outputs = {
            "node": keras.layers.Dense(3)(x),
            "graph": keras.layers.Dense(1)(pooled),
        }
        model = keras.Model(inputs, outputs)
        entropy = keras.losses.SparseCategoricalCrossentropy(True, ignore_class=-1)
        # Unlike Adam, SGD shows a gradient's scale.
        model.compile(
            keras.optimizers.SGD(0.1, momentum=0.5),
            {"node": wrap(entropy), "graph": wrap("mse")},
            metrics={"node": "accuracy", "graph": "mae"},
        )
    return model


def assert_same(actual, expected):
    keras.tree.map_structure(
        lambda a, e: assert_allclose(a, e, **CLOSE), actual, expected
    )


def test_two_replicas_fit_evaluate_and_predict_as_one_device():
    def run(model, place):
        train, test = place(data(shuffle=True, transform=jitter)), place(data())
        run = model.fit(train, validation_data=test, epochs=3, shuffle=False, verbose=0)
        logs = run.history
        return model.get_weights(), logs, model.predict(test, verbose=0)

    expected = run(compiled(ONE, wrap=lambda loss: loss), lambda dataset: dataset)
    assert expected[1]["loss"][-1] < expected[1]["loss"][0] - 0.01
    model, traces = compiled(TWO), []
    model.train_step = lambda batch, step=model.train_step: (
        traces.append(1) or step(batch)
    )
    assert_same(run(model, lambda dataset: dataset.distribute(TWO)), expected)
    assert len(traces) == TWO.num_replicas_in_sync


def test_each_replica_gets_whole_graphs():
    sizes = [
        [part.numpy().tolist() for part in inputs["graph_sizes"].values]
        for inputs, _, _ in data().distribute(TWO)
    ]
    assert sizes == [[[4, 30], [2]], [[0, 7], [19]], [[11], []]]


@pytest.mark.parametrize("name", ON_BATCHES)
def test_a_replica_without_graphs_adds_no_gradient(name):
    def gradients(inputs):
        with tf.GradientTape() as tape:
            outputs = [v for v in model(inputs).values() if v.dtype.is_floating]
            total = sum(map(tf.reduce_sum, outputs))
        return outputs, tape.gradient(total, model.trainable_weights)

    with TWO.scope():
        model = ON_BATCHES[name]()
    [(inputs,)] = gdl.GraphDataset(
        weighted_graph(np.random.default_rng(0), 9, 20)
    ).distribute(TWO)
    full, empty = TWO.experimental_local_results(TWO.run(gradients, (inputs,)))
    assert any(np.any(gradient) for gradient in full[1])
    assert not any(len(output) for output in empty[0])
    assert not any(np.any(gradient) for gradient in empty[1])


@pytest.mark.parametrize(("weighted", "split"), [(False, 2), (True, 2), (True, 7)])
@pytest.mark.parametrize("reduction", ["mean", "mean_with_sample_weight", "sum"])
@pytest.mark.parametrize("ignored", [None, 1])
def test_the_global_loss_and_its_gradient(ignored, reduction, weighted, split):
    def with_gradient(function, labels, logits, *weights):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            value = function(labels, logits, *weights)
        return value, tape.gradient(value, logits)

    rng = np.random.default_rng(0)
    arrays = [np.arange(7) % 3, rng.normal(size=(7, 3)), rng.random(7)][: 2 + weighted]
    loss = keras.losses.SparseCategoricalCrossentropy(True, ignored, reduction)
    parts = TWO.experimental_distribute_values_from_function(
        lambda context: tuple(
            tf.constant(np.split(array, [split])[context.replica_id_in_sync_group])
            for array in arrays
        )
    )
    values, gradients = TWO.run(
        lambda *parts: with_gradient(gdl.GlobalLoss(loss), *parts), parts
    )
    assert_same(
        (TWO.reduce("sum", values, None), TWO.gather(gradients, 0)),
        with_gradient(loss, *map(tf.constant, arrays)),
    )


@pytest.mark.parametrize("method", ["fit", "evaluate", "predict"])
def test_a_plain_dataset_is_refused(method):
    with pytest.raises(ValueError, match=r"2 replicas. Pass `dataset.distribute\("):
        getattr(compiled(TWO), method)(data())


def test_plain_validation_data_is_refused_but_a_callback_may_read_it():
    plain, seen = data(), []
    callback = keras.callbacks.LambdaCallback(lambda *_: seen.append(plain.num_batches))
    with TWO.scope():
        inputs = plain.inputs()
        model = keras.Model(
            inputs,
            {
                "node": keras.layers.Dense(1)(inputs["nodes"]),
                "graph": keras.ops.cast(inputs["graph_sizes"], "float32"),
            },
        )
        model.compile("sgd", {name: gdl.GlobalLoss("mse") for name in model.output})
    options = {"validation_data": plain, "shuffle": False, "callbacks": [callback]}
    with pytest.raises(ValueError, match="as `validation_data` too"):
        model.fit(plain.distribute(TWO), **options)
    assert seen == [3]


def root_of_mean(y_true, y_pred):
    """It reduces by itself, and is no mean of the replicas' results."""
    return keras.ops.sqrt(keras.ops.mean(keras.ops.square(y_true - y_pred)))


@pytest.mark.parametrize("loss", ["mse", root_of_mean])
def test_a_plain_loss_and_normalization_take_one_devices_steps(loss):
    def run(strategy):
        keras.utils.set_random_seed(0)
        dataset = gdl.GraphDataset(graphs, labels, batch_size=2, transform=erase)
        with strategy.scope():
            inputs = dataset.inputs()
            x = keras.layers.BatchNormalization()(inputs["nodes"])
            model = keras.Model(inputs, keras.layers.Dense(1)(x))
            model.compile(keras.optimizers.SGD(0.1, momentum=0.5), loss)
        batches = dataset.distribute(strategy) if strategy is TWO else dataset
        logs = model.fit(batches, epochs=2, shuffle=False, verbose=0).history
        return model.get_weights(), logs, model.optimizer.iterations.numpy()

    def erase(graph, rng):
        return graph.subgraph([]) if graph.num_nodes == 7 else graph

    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, n, 0) for n in (5, 200, 7, 7, 9)]
    labels = [rng.normal(n, size=(g.num_nodes, 1)) for n, g in enumerate(graphs)]
    assert_same(run(TWO), expected := run(ONE))
    assert expected[2] == 4


def test_an_added_loss_is_refused():
    with TWO.scope():
        inputs = data().inputs()
        x = keras.layers.Dense(1, activity_regularizer="l2")(inputs["nodes"])
        model = keras.Model(inputs, x)
        model.compile("sgd", "mse")
    dataset = gdl.GraphDataset(random_graph(np.random.default_rng(0), 4, 0), range(4))
    with pytest.raises(ValueError, match="activity regularizer or calls `add_loss`"):
        model.fit(dataset.distribute(TWO), shuffle=False, verbose=0)
    assert not model.optimizer.iterations.numpy()


def test_a_model_outside_the_scope_is_refused():
    with pytest.raises(ValueError, match=r"inside `with strategy.scope\(\):`"):
        compiled(ONE).predict(data().distribute(TWO))


def test_class_weights_are_refused():
    with pytest.raises(ValueError, match="Give GraphDataset `sample_weights`"):
        compiled(TWO).fit(data().distribute(TWO), class_weight={0: 2}, shuffle=False)


def test_the_logged_loss_counts_the_labels_that_are_not_ignored():
    graphs = [gdl.Graph([], np.tile([p, 1 - p], (4, 1))) for p in np.exp([-1, -5, -2])]
    labels = [[0, 0, 0, -1], [0, -1, -1, -1], [0, -1, -1, -1]]
    dataset = gdl.GraphDataset(graphs, labels, batch_size=2, label_level="node")
    with TWO.scope():
        inputs = dataset.inputs()
        model = keras.Model(inputs, keras.layers.Identity()(inputs["nodes"]))
        loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=-1)
        model.compile(loss=gdl.GlobalLoss(loss))
    assert_same(model.evaluate(dataset.distribute(TWO), verbose=0), 2)


def test_two_replicas_train_on_the_samples_of_one_device(tmp_path):
    def run(strategy):
        keras.utils.set_random_seed(0)
        # The last batch leaves one replica without queries.
        dataset = gdl.SampledDataset(graph, truth, range(17), (3, 2), 8, shuffle=True)
        with strategy.scope():
            model = two_layers(dataset.inputs())
            model.compile(keras.optimizers.SGD(0.5), gdl.GlobalLoss("mse"))
        batches = dataset.distribute(strategy)
        options = {"shuffle": False, "callbacks": [gdl.Backup(tmp_path, batches)]}
        losses = model.fit(batches, epochs=2, verbose=0, **options).history["loss"]
        return model.get_weights(), losses, model.predict(batches, verbose=0)

    rng = np.random.default_rng(0)
    graph, truth = random_graph(rng, 40, 300), rng.random((40, 2))
    assert_same(run(TWO), run(ONE))
