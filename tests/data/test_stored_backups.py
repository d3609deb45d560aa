"""Backups that releases wrote must resume, to the weights that they reached then.

`python -m tests.data.test_stored_backups` adds this version's. Never replace one.
"""

import contextlib
import shutil
import tempfile

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests.support import FIXTURES
from tests.surfaces import lump

BACKUPS = FIXTURES / "backups"


def fit(folder, *callbacks):
    keras.utils.set_random_seed(0)
    shapes = []
    for size in (1.0, 1.5, 2.0, 2.5, 3.0):
        shape = lump(0)
        shape = shape.replace(positions=size * shape.positions)
        values, vectors, mass = gdl.surface_spectrum(shape, 4)
        heights = shape.positions[:, 2]
        own = {"vectors": vectors, "mass": mass, "goal": heights / 2}
        shapes.append(
            shape.replace(nodes=heights, node_data=own, graph_data={"values": values})
        )
    train = gdl.GraphDataset(shapes, "goal", batch_size=2, shuffle=True, seed=0)
    inputs = train.inputs()
    basis = {name: inputs[name] for name in ("values", "vectors", "mass")}
    x = gdl.layers.HeatDiffusion()(inputs["nodes"], basis, inputs["graph_sizes"])
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="ones")(x))
    model.compile(keras.optimizers.Adam(0.05), "mse")
    callbacks = [gdl.Backup(folder, train), *callbacks]
    model.fit(train, epochs=4, shuffle=False, callbacks=callbacks, verbose=0)
    return model


@pytest.mark.parametrize("folder", sorted(BACKUPS.iterdir()), ids=lambda p: p.name)
def test_a_backup_resumes(folder, tmp_path):
    model = fit(shutil.copytree(folder, tmp_path / "backup"))
    assert model.history.epoch == [2, 3]
    expected = np.load(folder / "final_weights.npz").values()
    for ours, theirs in zip(model.get_weights(), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def add_fixture():
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    (folder := BACKUPS / gdl.__version__).mkdir()
    with contextlib.suppress(KeyboardInterrupt):
        fit(folder, keras.callbacks.LambdaCallback(interrupt))
    with tempfile.TemporaryDirectory() as other:
        np.savez(folder / "final_weights", *fit(f"{other}/backup").get_weights())


if __name__ == "__main__":
    add_fixture()
