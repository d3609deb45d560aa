"""An export leaves tf2onnx, TensorFlow and other threads as it found them."""

import threading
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


def test_importing_and_our_own_export_register_nothing_with_tf2onnx(tmp_path):
    program = f"""
import keras_gdl as gdl
from tests.support import ramp_model
from tf2onnx.handler import tf_op

gdl.export_onnx(ramp_model(), "{tmp_path}/model.onnx")
opsets = [opset for domain in tf_op.get_opsets().values() for opset in domain]
assert any("Add" in x for x in opsets) and not any("PyFunc" in x for x in opsets)
"""
    run_python("-c", program)


def test_exports_from_several_threads_all_succeed(tmp_path):
    """Four exports start at once. The first meets a plain trace inside the model."""
    start, meeting = (threading.Barrier(count, timeout=60) for count in (4, 2))
    local = threading.local()

    class Meet(keras.layers.Layer):
        def call(self, x):
            if not tf.executing_eagerly() and vars(local).pop("is_expected", False):
                if not met:
                    meeting.wait()
                met.append(True)
            return x

    def export(number):
        local.is_expected = True
        start.wait()
        gdl.export_onnx(models[number], tmp_path / f"{number}.onnx")
        return OnnxModel(tmp_path / f"{number}.onnx")(ramp_feed())

    def trace():
        local.is_expected = True
        return tf.function(models[0], autograph=False)(ramp_feed())

    met, shared = [], ramp_model()
    output = shared({name: Meet()(x) for name, x in shared.input.items()})
    models = [keras.Model(shared.input, output * (n + 1)) for n in range(4)]
    with ThreadPoolExecutor(5) as pool:
        exports, traced = pool.map(export, range(4)), pool.submit(trace)
    assert_allclose([x[1, 0] for x in exports], [15, 30, 45, 60])
    # The target of an export is its own thread's.
    assert traced.result().numpy().tolist() == [[0], [15]] and len(met) == 5


def test_the_sample_is_compared_without_tensor_float_32(tmp_path):
    class Spy(keras.layers.Layer):
        def call(self, x):
            is_on = tf.config.experimental.tensor_float_32_execution_enabled()
            return x + float(tf.executing_eagerly() and is_on)

    x = keras.Input((1,))
    gdl.export_onnx(keras.Model(x, Spy()(x)), tmp_path / "model.onnx", np.ones((1, 1)))
    assert tf.config.experimental.tensor_float_32_execution_enabled()
