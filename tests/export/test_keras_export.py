"""Keras's own `model.export(format="onnx")`."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_gdl import layers
from tests.networks import conv, graph_inputs, weighted_graph
from tests.support import OnnxModel, batch_of, ramp_feed, ramp_model


def test_it_works_and_refuses_an_old_opset(tmp_path):
    model, path = ramp_model(), str(tmp_path / "model.onnx")
    model(ramp_feed())
    with pytest.raises(ValueError, match="need ONNX opset 18"):
        model.export(path, format="onnx", verbose=False)
    model.export(path, format="onnx", opset_version=18, verbose=False)
    feed = ramp_feed()
    feed["edges"] = feed["edges"].astype("int32")
    assert OnnxModel(path).session.run(None, feed)[0].tolist() == [[0], [15]]
    operators = {node.op_type for node in onnx.load(path).graph.node}
    assert "ScatterElements" in operators and "ScatterND" not in operators


def test_it_takes_several_layers_beside_a_loop_of_ones_own(tmp_path):
    def cube(x):
        step = lambda i, y: (i + 1, y * x)  # noqa: E731
        return tf.while_loop(lambda i, _: i < 2, step, (0, x))[1]

    inputs = graph_inputs()
    edges, positions = inputs["edges"], inputs["positions"]
    x = conv()(inputs["nodes"], edges, layers.Cartesian()(positions, edges))
    x = layers.ChebyshevConv(2, 2)(x, edges, inputs["edge_weights"])
    clusters = layers.VoxelClusters(1.0)(positions, inputs["graph_ids"])
    x = layers.ClusterUnpooling()(layers.ClusterPooling()(x, clusters), clusters)
    x = layers.GlobalGraphPooling()(x, inputs["graph_sizes"])
    model = keras.Model(inputs, keras.layers.Lambda(cube, (2,))(x + 1))
    rng, path = np.random.default_rng(0), str(tmp_path / "model.onnx")
    model(batch_of(weighted_graph(rng, 2, 1)))
    model.export(path, format="onnx", opset_version=18, verbose=False)
    onnx_model = OnnxModel(path)
    for sizes in [[(30, 99), (0, 0), (8, 20)], [(0, 0)]]:
        batch = batch_of(*(weighted_graph(rng, *size) for size in sizes))
        [actual] = onnx_model(batch).values()
        assert_allclose(actual, model(batch), atol=1e-5, strict=True)
    batch = batch_of(weighted_graph(rng, 3, 2))
    with pytest.raises(Exception, match="invalid_input_Edge_has"):
        onnx_model({**batch, "edges": batch["edges"] + 3})


def test_the_layers_after_a_graph_layer_get_the_repairs(tmp_path):
    def own(x):
        keys = (tf.cast(x[:, 0] * 1e3, tf.int32) - 2000) // 7 % 3
        return keras.ops.segment_sum(x, keys, 3)

    inputs = graph_inputs()
    edges = inputs["edges"]
    pseudo = layers.Cartesian()(inputs["positions"], edges)
    x = keras.activations.gelu(conv()(inputs["nodes"], edges, pseudo))
    model = keras.Model(inputs, keras.layers.Lambda(own, x.shape[1:])(x))
    batch = batch_of(weighted_graph(np.random.default_rng(0), 12, 40))
    expected, path = model(batch), str(tmp_path / "model.onnx")
    model.export(path, format="onnx", opset_version=18, verbose=False)
    [actual] = OnnxModel(path)(batch).values()
    assert_allclose(actual, expected, atol=1e-5)
