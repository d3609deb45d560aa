"""Each test fails when a library changes what `keras_gdl.internals` relies on."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tf2onnx import tf_loader
from tf2onnx.graph import Graph

from keras_gdl.internals import exporting, layers, losses, reading, tensorflow, tf2onnx
from keras_gdl.ops.spectral.propagation import propagate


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
    assert layers.layers_of(model) == [model, outer, inner]


@pytest.mark.parametrize("writer", ["Keras", "TensorFlow"])
def test_a_saved_model_is_told_from_predict(writer, tmp_path):
    model, seen = spied_on(exporting.is_tracing_for_keras_export)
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
    model, seen = spied_on(exporting.onnx_conversion)
    assert seen == {None}
    seen.clear()
    model.export(str(tmp_path / "m.onnx"), "onnx", verbose=False, opset_version=opset)
    assert seen == {exporting.OnnxConversion(opset)}


def one_weight():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def test_a_dataset_learns_who_reads_it_and_why():
    class Data(keras.utils.PyDataset):
        def on_epoch_begin(self):
            reader = reading.reader()
            readers.append((reader.model, reader.method, reader.stage, reader.batches))

        def __len__(self):
            return 1

        def __getitem__(self, index):
            return np.ones((2, 1)), np.zeros(2)

    readers = []
    with tf.distribute.OneDeviceStrategy("CPU:0").scope():
        model = one_weight()
    look = keras.callbacks.LambdaCallback(lambda *_: readers.append(reading.reader()))
    model.fit(Data(), validation_data=Data(workers=2), callbacks=[look], verbose=0)
    model.predict(Data(), verbose=0)
    assert readers == [
        (model, "fit", "build", 1),
        None,
        (model, "fit", "epoch", 1),
        (model, "evaluate", "build", 1),
        (model, "evaluate", "epoch", 1),
        (model, "predict", "epoch", 1),
    ]


def test_a_layer_learns_its_step_and_what_the_enclosing_calls_were_given():
    def look():
        step, call = layers.enclosing_step(), reading.running_call()
        given = layers.enclosing_inputs()[0]
        return step and step[0].name, call and len(call.arrays), str(given.dtype)

    model, seen = spied_on(look)
    assert {(None, None, "float64"), (model.name, 1, str(tf.float32))} <= seen


def test_a_compiled_models_losses_can_be_taken_over():
    model, tracker = one_weight(), keras.metrics.Mean(name="loss")
    losses.take_over_losses(model, tracker, lambda output, *_: 7 * output.weight)
    assert model.evaluate(np.ones(1), np.ones(1), verbose=0) == 7
    assert losses.loss_tracker(model) is tracker


def test_the_mask_of_ignored_labels_is_found():
    loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=1)
    values = loss.call(tf.constant([0, 1]), tf.ones((2, 2)))
    assert layers.mask_of(values).numpy().tolist() == [True, False]


def test_a_callback_chooses_the_first_epoch():
    model = one_weight()
    for first, epochs in [(2, [2]), (None, [0, 1, 2])]:
        callback = keras.callbacks.LambdaCallback(
            on_train_begin=lambda _, first=first: reading.start_fit_at(model, first)
        )
        run = model.fit(
            np.ones(1), np.ones(1), epochs=3, callbacks=[callback], verbose=0
        )
        assert run.epoch == epochs


@pytest.mark.parametrize("compiles", [False, True])
def test_a_trace_for_xla_is_told_from_another(compiles):
    traced = tf.function(tensorflow.is_tracing_for_xla, jit_compile=compiles)
    assert bool(traced()) == compiles


def test_a_gradient_function_learns_which_inputs_no_tape_watches(monkeypatch):
    seen = []

    def gradients(op, upstream):
        seen.append(tensorflow.unwatched_inputs(op))
        return {"x": lambda: upstream}

    monkeypatch.setattr(propagate, "_gradients", gradients)
    x, ends = tf.ones([1]), tf.zeros([1], tf.int64)
    with tf.GradientTape() as tape:
        tape.watch(x)
        sums = propagate(x, ends, ends, tf.ones([1]))
    tape.gradient(sums, x)
    assert seen == [{1, 2, 3}]


def test_the_bodies_of_loops_outlast_an_inner_conversion():
    body = Graph([], opset=18)
    tf_loader.set_function("outer_body", body)
    with tf2onnx.inside_another_conversion():
        tf_loader.clear_functions()
    assert tf_loader.find_function("outer_body") is body
    tf_loader.clear_functions()
    tf2onnx.read_from_outer_scope(body, "captured")
    assert body.ta_reads == ["captured"]
