"""On one device. test_distributed.py has several workers."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import keras_gdl as gdl


def fit(folder, units=4, **options):
    keras.utils.set_random_seed(0)
    graphs = [gdl.Graph([], [n / 9]) for n in range(9)]
    train = gdl.GraphDataset(graphs, range(9), batch_size=2, shuffle=True)
    inputs = train.inputs()
    x = keras.layers.Dropout(0.3)(keras.layers.Dense(units)(inputs["nodes"]))
    model = keras.Model(inputs, keras.layers.Dense(1)(x))
    model.compile(keras.optimizers.SGD(0.01, momentum=0.5), "mse", metrics=["mae"])
    backup = gdl.Backup(folder, train, **options)
    model.fit(train, epochs=3, shuffle=False, callbacks=[backup], verbose=0)
    return model


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """The folder of a run that was stopped halfway through writing its third backup."""

    def savez(path, *values, epoch, write=np.savez):
        write(path, *values, epoch=epoch)
        if epoch == 3:
            path.write_bytes(path.read_bytes()[:100])
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np, "savez", savez)
        fit(tmp_path / "broken")
    return tmp_path / "broken"


def test_a_run_resumes_to_the_weights_of_an_unbroken_one(broken, tmp_path):
    resumed = fit(broken, save_as=tmp_path / "model.keras")
    assert resumed.history.epoch == [2]
    saved = keras.saving.load_model(tmp_path / "model.keras")
    expected = fit(tmp_path / "unbroken").get_weights()
    for model in (resumed, saved):
        keras.tree.map_structure(assert_array_equal, model.get_weights(), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["model.keras"]
    again = resumed.fit(gdl.GraphDataset(gdl.Graph([], [1]), [0]), verbose=0)
    assert again.epoch == [0]


def test_a_backup_that_does_not_fit_is_named_and_kept(broken):
    with pytest.raises(ValueError, match=r"backup\.npz is of another model"):
        fit(broken, units=5)
    (broken / "backup.npz").write_bytes((broken / "backup.npz").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"backup\.npz is damaged"):
        fit(broken)


def test_bad_arguments_are_refused_before_training():
    with pytest.raises(TypeError, match="`dataset` must be a GraphDataset"):
        gdl.Backup("backup", "model.keras")
    with pytest.raises(ValueError, match=r"`save_as` must end in \.keras"):
        gdl.Backup("backup", save_as="model.h5")
