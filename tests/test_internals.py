"""Each test fails when Keras changes what `keras_gdl.internals` relies on."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_gdl import internals


class Spy(keras.layers.Layer):
    """Notes what `look` gives at each call."""

    def __init__(self, look):
        super().__init__()
        seen = set()  # As an attribute, Keras would track a copy.
        self.note, self.notes = lambda: seen.add(look()), lambda: seen

    def call(self, x):
        self.note()
        return x + 1


def spied_on(look):
    spy = Spy(look)
    model = keras.Sequential([keras.Input((1,)), spy])
    model(np.ones((1, 1)))
    model.predict(np.ones((1, 1)), verbose=0)
    return model, spy.notes()


def test_layers_are_found_inside_plain_layers():
    outer, inner = keras.layers.Dense(1), keras.layers.Dense(1)
    outer.part = inner
    model = keras.Sequential([outer])
    assert internals.layers_of(model) == [model, outer, inner]


@pytest.mark.parametrize("writer", ["Keras", "TensorFlow"])
def test_a_saved_model_is_told_from_predict(writer, tmp_path):
    model, seen = spied_on(internals.is_tracing_for_keras_export)
    assert seen == {False}
    seen.clear()
    if writer == "Keras":
        model.export(tmp_path, verbose=False)
    else:
        module = tf.Module()
        module.serve = tf.function(lambda x: model(x), [tf.TensorSpec([None, 1])])
        tf.saved_model.save(module, tmp_path)
    assert seen == {True}


@pytest.mark.parametrize("opset", [None, 18])
def test_onnx_export_is_told_from_predict_with_its_opset(opset, tmp_path):
    model, seen = spied_on(internals.onnx_conversion)
    assert seen == {None}
    seen.clear()
    model.export(str(tmp_path / "m.onnx"), "onnx", verbose=False, opset_version=opset)
    assert seen == {internals.OnnxConversion(opset)}


def test_a_dataset_learns_who_reads_it_and_why(monkeypatch):
    class Data(keras.utils.PyDataset):
        def on_epoch_begin(self):
            readers.append(internals.reader())

        def __len__(self):
            return 1

        def __getitem__(self, index):
            callers.add(internals.is_called_by_keras())
            return np.ones((2, 1)), np.zeros(2)

    readers, callers = [], set()
    # As if the class were one of the package's.
    monkeypatch.setitem(globals(), "__name__", "keras_gdl.data")
    with tf.distribute.OneDeviceStrategy("CPU:0").scope():
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
    model.fit(Data(), class_weight={0: 2.0}, verbose=0)
    model.evaluate(Data(workers=2), verbose=0)
    model.predict(Data(), verbose=0)
    assert readers == [
        (model, "build", None),
        (model, "fit", {0: 2.0}),
        (model, "build", None),
        (model, "evaluate", None),
        (model, "predict", None),
    ]
    assert callers == {True}
    Data()[0]
    assert callers == {True, False} and internals.reader() is None


def test_the_mask_of_ignored_labels_is_found():
    loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=1)
    losses = loss.call(tf.constant([0, 1]), tf.ones((2, 2)))
    assert internals.mask_of(losses).numpy().tolist() == [True, False]


def test_a_callback_chooses_the_first_epoch():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    for first, epochs in [(2, [2]), (None, [0, 1, 2])]:
        callback = keras.callbacks.LambdaCallback(
            on_train_begin=lambda _, first=first: internals.start_fit_at(model, first)
        )
        run = model.fit(
            np.ones(1), np.ones(1), epochs=3, callbacks=[callback], verbose=0
        )
        assert run.epoch == epochs
