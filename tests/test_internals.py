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
