"""On one device. test_two_replicas.py has the rest."""

import keras
import numpy as np
import pytest

import keras_gdl as gdl


def difference(y_true, y_pred):
    return keras.ops.abs(y_true - y_pred)


@pytest.mark.parametrize("shapes", [((3,), (3, 1)), ((3, 1), (3,)), ((3,), (3,))])
def test_a_function_compares_row_with_row(shapes):
    labels, predictions = map(np.reshape, ([0.0, 1, 2], [0.0, 1, 8]), shapes)
    assert float(gdl.GlobalLoss(difference)(labels, predictions)) == 2


@pytest.mark.parametrize("loss", ["mae", keras.losses.Huber(0.3, reduction="sum")])
def test_a_saved_model_has_the_loss_itself(loss, tmp_path):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    batch = np.arange(4.0)[:, None], np.ones(4), np.arange(4.0)
    model.compile(loss=loss)
    expected = model.test_on_batch(*batch)
    model.compile(loss=gdl.GlobalLoss(loss))
    model.optimizer.build(model.weights)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert isinstance(loaded.loss, gdl.GlobalLoss)
    assert loaded.test_on_batch(*batch) == pytest.approx(expected)


@pytest.mark.parametrize(
    "loss", [None, keras.losses.Huber, gdl.GlobalLoss("mse"), {"a": "mse"}, ["mse"]]
)
def test_anything_but_one_loss_is_refused(loss):
    with pytest.raises(ValueError, match="must be one Keras loss"):
        gdl.GlobalLoss(loss)
