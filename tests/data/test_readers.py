"""A dataset serves `fit`, `evaluate` and `predict`, however they reach it."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import keras_gdl as gdl
from keras_gdl.internals import reading

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Extending(gdl.GraphDataset):
    def on_epoch_begin(self):
        super().on_epoch_begin()

    def __getitem__(self, index):
        return super().__getitem__(index)


class Replacing(gdl.GraphDataset):
    def on_epoch_begin(self):
        pass


class Wrapper(keras.utils.PyDataset):
    """It doesn't pass on the beginning or the end of an epoch."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


WAYS = {
    "extending": (Extending, lambda dataset: dataset),
    "replacing": (Replacing, lambda dataset: dataset),
    "wrapper": (gdl.GraphDataset, Wrapper),
    "generator": (gdl.GraphDataset, lambda dataset: (batch for batch in dataset)),
}


@pytest.mark.parametrize("way", WAYS)
def test_predict_keeps_the_order_and_evaluate_weights_the_batches(way):
    kind, wrap = WAYS[way]
    graphs = [gdl.Graph([], np.full(n, n)) for n in range(1, 10)]
    weights = np.arange(9.0) ** 2
    dataset = kind(graphs, [np.zeros(n) for n in range(1, 10)], weights, 2, True, 0)
    inputs = dataset.inputs()
    model = keras.Model(inputs, keras.layers.Identity()(inputs["nodes"]))
    parts = dataset.split(model.predict(wrap(dataset), verbose=0))
    keras.tree.map_structure(assert_array_equal, parts, [g.nodes for g in graphs])
    sizes = np.concatenate([batch[0]["graph_sizes"] for batch in dataset])
    assert sizes.tolist() != sorted(sizes)

    model.compile(loss=keras.losses.MeanAbsoluteError("mean_with_sample_weight"))
    expected = np.average(range(1, 10), weights=weights * range(1, 10))
    assert model.evaluate(wrap(dataset), verbose=0) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["fit", "evaluate", "predict"])
def test_no_tuner_can_hold_up_the_end_of_an_epoch(method):
    class Noting(keras.callbacks.Callback):
        def note(self, logs=None):
            batches = reading.running_call().iterator._distributed_dataset
            seen.append(batches.options().autotune.enabled)

        on_train_end = on_test_end = on_predict_end = note

    graph = gdl.Graph([], [0.0], node_data={"y": [1.0]})
    seen, dataset = [], gdl.GraphDataset([graph], "y")
    inputs = dataset.inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs["nodes"]))
    model.compile("sgd", "mse")
    getattr(model, method)(dataset, verbose=0, callbacks=[Noting()])
    assert seen == [False]


@pytest.mark.parametrize("options", [{}, {"workers": 2}])
def test_few_steps_in_an_epoch_go_on_through_the_data(options):
    class Noting(keras.Model):
        def train_step(self, batch):
            return {"label": batch[1][0]}

    seen, graphs = [], [gdl.Graph([], [0.0])] * 5
    dataset = gdl.GraphDataset(graphs, range(5), batch_size=1, **options)
    note = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda _, logs: seen.append(logs["label"])
    )
    (model := Noting()).compile()
    model.fit(
        dataset, epochs=4, steps_per_epoch=3, shuffle=False, callbacks=[note], verbose=0
    )
    assert seen == [n % 5 for n in range(12)]


@pytest.mark.parametrize("level", ["node", "graph"])
@pytest.mark.parametrize("together", [1, 2])
def test_a_batch_that_a_crop_has_emptied_changes_nothing(level, together):
    def crop(graph, rng):
        return graph.subgraph(graph.nodes[:, 0] > 0)

    def run(signs):
        keras.utils.set_random_seed(0)
        own = {"node_data": {"node": [1.0, 2, 4]}, "graph_data": {"graph": 1.0}}
        graphs = [gdl.Graph([], sign * np.arange(1, 4), **own) for sign in signs]
        dataset = gdl.GraphDataset(graphs, level, batch_size=1, transform=crop)
        inputs = dataset.inputs()
        x = keras.layers.Dense(1)(keras.layers.BatchNormalization()(inputs["nodes"]))
        if level == "graph":
            x = gdl.layers.GlobalGraphPooling()(x, inputs["graph_sizes"])
        model = keras.Model(inputs, x)
        model.compile("adam", "mse", steps_per_execution=together)
        logs = model.fit(dataset, epochs=3, shuffle=False, verbose=0).history
        return model.get_weights(), logs

    keras.tree.map_structure(assert_array_equal, run([-1, 1, -1, 2, -1]), run([1, 2]))


def test_a_batch_without_edges_spoils_no_normalization_of_edges():
    graphs = [gdl.Graph(edges, [1.0, 2.0]) for edges in ([[0, 1], [1, 0]], [])]
    dataset = gdl.GraphDataset(graphs, [1, 2], batch_size=1)
    inputs = dataset.inputs()
    nodes, edges = inputs["nodes"], inputs["edges"]
    pseudo = keras.layers.BatchNormalization()(gdl.layers.Cartesian()(nodes, edges))
    x = gdl.layers.SplineConv(1, 2)(nodes, edges, pseudo)
    model = keras.Model(
        inputs, gdl.layers.GlobalGraphPooling()(x, inputs["graph_sizes"])
    )
    model.compile("adam", "mse")
    model.fit(dataset, epochs=2, verbose=0)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
