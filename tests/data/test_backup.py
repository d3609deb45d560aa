"""On one device. test_distributed.py has several workers."""

import itertools
import json

import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import keras_gdl as gdl
from keras_gdl.data import run_identity
from tests.data.test_readers import Wrapper
from tests.support import two_replicas


class Killed(Exception):
    pass


def killer(step):
    def count(batch, logs):
        if next(steps) == step:
            raise Killed

    steps = itertools.count()
    return keras.callbacks.LambdaCallback(on_train_batch_begin=count)


def jitter(graph, rng):
    return graph.replace(nodes=graph.nodes + rng.normal(0, 0.1))


def dataset(labels=range(9), shuffle=True, **options):
    graphs = [gdl.Graph([], [n / 9]) for n in range(9)]
    return gdl.GraphDataset(graphs, labels, None, 2, shuffle, None, jitter, **options)


def compiled(units=4, activation=None, rate=0.01, loss="mse"):
    inputs = dataset().inputs()
    x = keras.layers.Dense(units, activation)(inputs["nodes"])
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Dropout(0.3)(x)))
    model.compile(keras.optimizers.SGD(rate, momentum=0.5), loss, metrics=["mae"])
    return model


def fit(*callbacks, data=dataset, model=compiled, seed=0, **options):
    keras.utils.set_random_seed(seed)
    model, data = model(), data()
    options = {"epochs": 4, "verbose": 0, **options}
    model.fit(
        *(data if isinstance(data, tuple) else [data]), callbacks=callbacks, **options
    )
    return model


def assert_same_weights(actual, expected):
    keras.tree.map_structure(
        assert_array_equal, actual.get_weights(), expected.get_weights()
    )


def arrays():
    batch, labels = gdl.GraphDataset(dataset()._examples._graphs, range(9))[0]
    return dict(batch, edges=np.zeros((9, 2), int)), labels


STRATEGY = two_replicas()


def mirrored():
    with STRATEGY.scope():
        return compiled()


RUNS = {
    "the defaults": {},
    "Keras's shuffling": {"data": lambda: dataset(shuffle=False)},
    "few steps": {"steps_per_epoch": 3},
    "few steps and workers": {"steps_per_epoch": 3, "data": lambda: dataset(workers=2)},
    "a wrapper": {"data": lambda: Wrapper(dataset())},
    "arrays": {"data": arrays, "batch_size": 2},
    "arrays and few steps": {"data": arrays, "batch_size": 2, "steps_per_epoch": 3},
    "two replicas": {
        "data": lambda: dataset().distribute(STRATEGY),
        "model": mirrored,
        "steps_per_epoch": 3,
    },
}


@pytest.mark.filterwarnings("ignore:Your input ran out", "ignore:`shuffle=True` was")
@pytest.mark.parametrize("name", RUNS)
def test_kills_at_any_steps_leave_the_weights_of_a_run_without_a_backup(name, tmp_path):
    options, rng = RUNS[name], np.random.default_rng(len(name))
    steps = options.get("steps_per_epoch", 5)
    for step in (rng.integers(steps, 2 * steps), rng.integers(steps + 1)):
        with pytest.raises(Killed):
            fit(gdl.Backup(tmp_path / "backup"), killer(step), **options)
    # A run that is started again may draw other first weights, and another seed.
    resumed = fit(
        gdl.Backup(tmp_path / "backup"), seed=int(name != "a wrapper"), **options
    )
    assert resumed.history.epoch[0] > 0 and not list(tmp_path.iterdir())
    assert_same_weights(resumed, fit(**options))


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """The folder of a run that was stopped halfway through writing its third backup."""

    def savez(path, write=np.savez, **arrays):
        write(path, **arrays)
        if arrays["epoch"] == 3:
            path.write_bytes(path.read_bytes()[:100])
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(np, "savez", savez)
        fit(gdl.Backup(tmp_path / "broken"))
    return tmp_path / "broken"


def test_a_run_resumes_from_its_last_whole_backup_and_is_saved(broken, tmp_path):
    resumed = fit(gdl.Backup(broken, save_as=tmp_path / "model.keras"))
    assert resumed.history.epoch == [2, 3]
    assert_same_weights(keras.saving.load_model(tmp_path / "model.keras"), fit())
    assert [path.name for path in tmp_path.iterdir()] == ["model.keras"]
    again = resumed.fit(gdl.GraphDataset(gdl.Graph([], [1]), [0]), verbose=0)
    assert again.epoch == [0]


def test_the_backup_of_another_run_is_named_and_kept(broken):
    before = (broken / "backup.npz").read_bytes()
    for options, part in [
        ({"model": lambda: compiled(units=5)}, "another model"),
        ({"model": lambda: compiled(activation="relu")}, "another model"),
        ({"model": lambda: compiled(rate=0.02)}, "another optimizer or learning rate"),
        ({"model": lambda: compiled(loss="mae")}, "another loss"),
        ({"data": lambda: dataset(range(9, 0, -1))}, "another data set"),
        ({"steps_per_epoch": 2}, "another batch size, seed or number of steps"),
        ({"epochs": 1}, "a run that has done 2 epochs"),
    ]:
        with pytest.raises(ValueError, match=rf"backup\.npz is of {part}"):
            fit(gdl.Backup(broken), **options)
    assert (broken / "backup.npz").read_bytes() == before
    (broken / "backup.npz").write_bytes(before[:-9])
    with pytest.raises(ValueError, match=r"backup\.npz is damaged"):
        fit(gdl.Backup(broken))


def scaled_error(factor):
    return lambda y_true, y_pred: factor * keras.ops.abs(y_true - y_pred)


def identity(
    labels=(1.0, -1, 1),
    basis=((0.6, 0.8),),
    noise=0.1,
    rng=None,
    factor=2,
    weight=1.0,
    decay=0.9,
):
    def transform(graph, given):
        return graph.replace(nodes=graph.nodes + (rng or given).normal(0, noise))

    graphs = [gdl.Graph([], [n], node_data={"basis": basis}) for n in range(3)]
    data = gdl.GraphDataset(graphs, labels, transform=transform, label_level="graph")
    inputs = data.inputs()
    model = keras.Model(inputs, [keras.layers.Dense(1)(inputs["nodes"]) for _ in "ab"])
    losses = dict(zip(model.output_names, ["mse", scaled_error(factor)], strict=True))
    model.compile("sgd", losses, dict.fromkeys(losses, weight))
    schedule = keras.callbacks.LearningRateScheduler(lambda _, rate: decay * rate)
    return json.loads(json.dumps(run_identity.identity_of(model, data, {}, [schedule])))


ONE_HOT, UNSEEDED = np.eye(3), np.random.default_rng()


@pytest.mark.parametrize(
    ("one", "other", "part"),
    [
        ({}, {"basis": [[-0.6, 0.8]]}, None),
        ({}, {"labels": [-1.0, 1, -1]}, "data set"),
        ({"labels": ONE_HOT}, {"labels": ONE_HOT[::-1]}, "data set"),
        ({}, {"weight": 2.0}, "loss"),
        ({}, {"factor": 3}, "loss"),
        ({}, {"noise": 0.2}, "transform"),
        ({"rng": UNSEEDED}, {"rng": UNSEEDED}, None),
        ({"rng": UNSEEDED}, {"rng": UNSEEDED, "noise": 0.2}, "transform"),
        ({}, {"decay": 0.5}, "learning rate schedule"),
    ],
)
def test_what_changes_the_training_makes_another_run(one, other, part):
    assert run_identity.difference(identity(**one), identity(**other)) == part


def test_a_run_leaves_a_backup_that_appears_in_its_folder(broken, tmp_path):
    arrive = keras.callbacks.LambdaCallback(lambda *_: broken.rename(tmp_path / "both"))
    with pytest.raises(ValueError, match="is of another loss"):
        fit(gdl.Backup(tmp_path / "both"), arrive, model=lambda: compiled(loss="mae"))
    assert fit(gdl.Backup(tmp_path / "both")).history.epoch == [2, 3]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("has_same_objects", [False, True])
def test_the_callbacks_of_keras_go_on_where_they_were(
    order, has_same_objects, tmp_path
):
    def run(folder, *more, model=compiled):
        def score(epoch, logs):
            logs["score"] = [5, 1, 4, 3, 2, 6, 0, 0][epoch]

        options = {"monitor": "score", "mode": "min"}
        callbacks = [
            gdl.Backup(folder / "backup", save_as=folder / "last.keras"),
            keras.callbacks.ModelCheckpoint(
                folder / "best.keras", save_best_only=True, **options
            ),
            keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, **options),
            keras.callbacks.EarlyStopping(
                patience=4, restore_best_weights=True, **options
            ),
            keras.callbacks.CSVLogger(folder / "log.csv"),
        ]
        folder.mkdir(exist_ok=True)
        scorer = keras.callbacks.LambdaCallback(on_epoch_end=score)
        return fit(scorer, *callbacks[::order], *more, model=model, epochs=8)

    unbroken, stop = run(tmp_path / "unbroken"), killer(17)
    with pytest.raises(Killed):
        run(tmp_path / "broken", stop)
    resumed = run(
        tmp_path / "broken",
        model=(lambda: stop.model) if has_same_objects else compiled,
    )
    assert resumed.history.epoch == [3, 4, 5]
    for name in ("best.keras", "last.keras"):
        assert_same_weights(
            keras.saving.load_model(tmp_path / "broken" / name), unbroken
        )
    logs = [
        (tmp_path / name / "log.csv").read_text() for name in ("broken", "unbroken")
    ]
    assert logs[0] == logs[1]


def test_bad_arguments_are_refused_before_training():
    with pytest.raises(TypeError, match="`dataset` must be a GraphDataset"):
        gdl.Backup("backup", "model.keras")
    with pytest.raises(ValueError, match=r"`save_as` must end in \.keras"):
        gdl.Backup("backup", save_as="model.h5")
