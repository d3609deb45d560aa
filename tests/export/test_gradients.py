"""A model that takes a gradient inside itself, as one that predicts forces does."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl import layers
from tests.export.served import saved
from tests.networks import conv, weighted_graph
from tests.support import batch_of

GRID = gdl.Graph.from_grid((2, 3))
PAIRS = np.arange(6) // 2
# By name: the layer, and its arguments given the positions `x` and the batch `b`.
USES = {
    "SplineConv": (conv, lambda x, b: (x, b["edges"], b["edge_weights"])),
    "its pseudo": (conv, lambda x, b: (b["nodes"], b["edges"], tf.tile(x, [2, 1]))),
    "SiLU": (
        lambda: layers.SplineConv(2, 2, activation="silu"),
        lambda x, b: (x, b["edges"], b["edge_weights"]),
    ),
    "Cartesian": (layers.Cartesian, lambda x, b: (x, b["edges"])),
    "ChebyshevConv": (lambda: layers.ChebyshevConv(2, 2), lambda x, b: (x, b["edges"])),
    "ClusterPooling": (layers.ClusterPooling, lambda x, b: (x, tf.constant(PAIRS))),
    "ClusterUnpooling": (layers.ClusterUnpooling, lambda x, b: (x, tf.constant(PAIRS))),
    "pooling": (layers.GlobalGraphPooling, lambda x, b: (x, b["graph_sizes"])),
    "ToDense": (lambda: layers.ToDense(6), lambda x, b: (x, b["graph_sizes"])),
    "LocallyConnected": (lambda: layers.LocallyConnected(2, GRID), lambda x, b: (x,)),
}


class Forces(keras.Model):
    def __init__(self, use):
        super().__init__()
        self.inner, self.arguments = USES[use][0](), USES[use][1]

    def call(self, batch):
        x = batch["positions"]
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = keras.tree.flatten(self.inner(*self.arguments(x, batch)))[0]
            energy = tf.reduce_sum(tf.tanh(y)) + 0.01 * tf.reduce_sum(x**2)
        return tape.gradient(energy, x)


@pytest.fixture
def batch():
    return batch_of(weighted_graph(np.random.default_rng(0), 6, 12))


@pytest.mark.parametrize("use", USES)
def test_onnx_export_refuses_it(use, batch, tmp_path):
    model = Forces(use)
    model(batch)
    with pytest.raises(
        ValueError, match="takes a gradient through the graph operation"
    ):
        gdl.export_onnx(model, tmp_path / "model.onnx")


def test_keras_own_onnx_export_refuses_it(batch, tmp_path):
    model = Forces("SplineConv")
    model(batch)
    specs = [
        {name: tf.TensorSpec.from_tensor(tf.constant(x)) for name, x in batch.items()}
    ]
    with pytest.raises(
        ValueError, match="takes a gradient through the graph operation"
    ):
        model.export(
            str(tmp_path / "m.onnx"), "onnx", input_signature=specs, opset_version=18
        )


@pytest.mark.parametrize("use", ["its pseudo", "Cartesian", "SiLU"])
def test_a_saved_model_keeps_it(use, batch, tmp_path):
    model = Forces(use)
    expected = model(batch)
    assert not np.allclose(expected, 0.02 * batch["positions"], atol=1e-4)
    assert_allclose(saved(model, tmp_path)(batch)["output"], expected, atol=1e-5)
