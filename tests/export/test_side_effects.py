"""An export leaves tf2onnx, TensorFlow and other threads as it found them."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests.support import OnnxModel, ramp_feed, ramp_model, run_python

PROGRAM = """
import tensorflow as tf, tf2onnx

def operators():
    @tf.function
    def unrelated(x, keys):
        sums = tf.math.unsorted_segment_sum(x, keys % 3, 3)
        return tf.reshape(tf.where(sums < 1, sums, tf.math.erfc(sums)), [-1, 1])

    specs = [tf.TensorSpec([None]), tf.TensorSpec([None], tf.int32)]
    proto, _ = tf2onnx.convert.from_function(unrelated, specs, opset=18)
    return sorted((x.op_type, len(x.attribute)) for x in proto.graph.node)

before = operators()
import keras_gdl as gdl
from tests.support import ramp_feed, ramp_model

model = ramp_model()
model(ramp_feed())
gdl.export_onnx(model, FOLDER + "/ours.onnx")
model.export(FOLDER + "/own.onnx", "onnx", opset_version=18, verbose=False)
assert operators() == before
"""


def test_tf2onnx_converts_another_model_as_before(tmp_path):
    run_python("-c", f"FOLDER = {str(tmp_path)!r}" + PROGRAM)


def test_exports_from_several_threads_all_succeed(tmp_path):
    def export(number):
        gdl.export_onnx(models[number], tmp_path / f"{number}.onnx", ramp_feed())
        return OnnxModel(tmp_path / f"{number}.onnx")(ramp_feed())

    shared = ramp_model()
    models = [keras.Model(shared.input, shared.output * (n + 1)) for n in range(4)]
    with ThreadPoolExecutor(5) as pool:
        exports = pool.map(export, range(4))
        # The target of an export is its own thread's.
        traced = pool.submit(tf.function(shared), ramp_feed())
    assert_allclose([x[1, 0] for x in exports], [15, 30, 45, 60])
    assert traced.result().numpy().tolist() == [[0], [15]]


def test_the_sample_is_compared_without_tensor_float_32(tmp_path):
    class Spy(keras.layers.Layer):
        def call(self, x):
            is_on = tf.config.experimental.tensor_float_32_execution_enabled()
            return x + float(tf.executing_eagerly() and is_on)

    x = keras.Input((1,))
    gdl.export_onnx(keras.Model(x, Spy()(x)), tmp_path / "model.onnx", np.ones((1, 1)))
    assert tf.config.experimental.tensor_float_32_execution_enabled()
