import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests.support import (
    exported,
    ramp_feed,
    ramp_layer,
    ramp_model,
    run_python,
)


@keras.saving.register_keras_serializable(package="tests")
class TakesDict(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.conv = ramp_layer()

    def call(self, inputs):
        return self.conv(inputs["nodes"], inputs["edges"], inputs["pseudo"])


class TakesKeywords(TakesDict):
    def call(self, nodes, edges, pseudo):
        return self.conv(nodes, edges, pseudo)


class TakesTuple(TakesDict):
    def call(self, inputs):
        return self.conv(*inputs)


def check_ramp(onnx_model):
    assert sorted(onnx_model.inputs) == ["edges", "nodes", "pseudo"]
    assert onnx_model(ramp_feed([1, 2, 0], [(0, 2), (1, 2)], 0)).tolist() == [
        [0],
        [0],
        [30],
    ]


@pytest.mark.parametrize("kind", ["functional", "subclassed"])
def test_a_model_exports_before_and_after_saving(kind, tmp_path):
    model = ramp_model() if kind == "functional" else TakesDict()
    model(ramp_feed())
    check_ramp(exported(model, tmp_path))
    model.save(tmp_path / "model.keras")
    check_ramp(exported(keras.saving.load_model(tmp_path / "model.keras"), tmp_path))


def test_a_subclass_may_take_keywords_or_a_tuple(tmp_path):
    check_ramp(exported(TakesKeywords(), tmp_path, sample=ramp_feed()))
    check_ramp(exported(TakesKeywords(), tmp_path, sample=[*ramp_feed().values()]))
    with pytest.raises(ValueError, match="Pass `sample`"):
        gdl.export_onnx(TakesTuple(), tmp_path / "model.onnx")
    onnx_model = exported(TakesTuple(), tmp_path, sample=tuple(ramp_feed().values()))
    assert onnx_model.inputs == ["input_0", "input_1", "input_2"]


def test_inputs_and_outputs_have_plain_names(tmp_path):
    inputs = {
        "x": keras.Input((1,), name="Mass"),
        "y": keras.Input((1,), name="unused"),
    }
    one, two = inputs["x"] + 1, inputs["x"] * 2
    feed = {"Mass": np.array([[3]], "float32")}
    for outputs, expected in [
        ([one, two], {"output_0": 4, "output_1": 6}),
        ({"b": one, "a": two}, {"b": 4, "a": 6}),
        ({"only": one}, {"only": 4}),
    ]:
        onnx_model = exported(keras.Model(inputs, outputs), tmp_path)
        assert onnx_model.inputs == ["Mass"]
        assert {k: v.item() for k, v in onnx_model(feed).items()} == expected


@pytest.mark.parametrize(
    "policy", ["mixed_float16", "mixed_bfloat16", "float16", "bfloat16"]
)
def test_half_types_export_as_float32(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    inner = ramp_model()
    model = keras.Model(
        inner.input,
        keras.layers.Dense(1, kernel_initializer="ones")(inner(inner.input)),
    )
    output = exported(model, tmp_path, sample=ramp_feed())(ramp_feed(u=0.3001))
    assert_allclose(output, np.float32([[0], [16.002]]), rtol=1e-6, strict=True)
    assert model.layers[-1].dtype_policy.name == policy
    assert model(ramp_feed()).dtype.name == policy.removeprefix("mixed_")


class Eigenvalues(keras.layers.Layer):
    def call(self, x):
        return tf.linalg.eigvalsh(tf.matmul(x, x, transpose_a=True))


class OffInOnnx(keras.layers.Layer):
    def call(self, x):
        return x if tf.executing_eagerly() else x + 0.01


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Eigenvalues, r"`culprit` \(Eigenvalues\) can't be exported"),
        (OffInOnnx, "`output` is off by up to 0.01"),
    ],
)
def test_a_failed_export_says_why_and_keeps_the_earlier_file(layer, message, tmp_path):
    path, x = tmp_path / "model.onnx", keras.Input((2,))
    path.write_bytes(b"earlier")
    with pytest.raises(ValueError, match=message):
        gdl.export_onnx(
            keras.Model(x, layer(name="culprit")(x)), path, sample=np.eye(2)
        )
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"earlier"


def test_saved_models_load_with_tensorflow_alone(tmp_path):
    model = ramp_model()
    model = keras.Model(
        {**model.input, "spare": keras.Input((4,), name="spare")}, model.output
    )
    for _ in range(2):
        gdl.export_saved_model(model, tmp_path / "ours")
    own = ramp_model()
    own(ramp_feed())
    own.export(tmp_path / "keras_own", verbose=False)
    program = """
import sys, tensorflow as tf
feed = {"nodes": [[1.0], [2.0]], "edges": [[0, 1]], "pseudo": [[0.25]]}
keras_own, ours = map(tf.saved_model.load, ["keras_own", "ours"])
print(keras_own.serve(feed).numpy().tolist())
serve = ours.signatures["serving_default"]
print(serve(**feed)["output"].numpy().tolist(), "keras_gdl" in sys.modules)
"""
    lines = run_python("-c", program, cwd=tmp_path).splitlines()
    assert lines == ["[[0.0], [15.0]]", "[[0.0], [15.0]] False"]
    with pytest.raises(FileExistsError, match="aren't a SavedModel"):
        gdl.export_saved_model(model, tmp_path)
