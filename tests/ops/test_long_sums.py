"""A sum of a million equal terms, whose rounding errors don't cancel, on every path."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_gdl import layers
from keras_gdl.runtime import library
from tests.support import OnnxModel, exported

COUNT = 1_000_000
TENTHS, ZEROS = np.full((COUNT, 1), 0.1, "float32"), np.zeros(COUNT, np.int64)
INWARDS = np.stack([np.arange(COUNT), ZEROS], axis=1)
SIZES = np.array([COUNT])


def conv(aggregation, **options):
    return layers.SplineConv(
        1,
        2,
        aggregation=aggregation,
        use_root=False,
        kernel_initializer="ones",
        **options,
    )


def assert_accurate(actual, expected):
    assert_allclose(actual, np.broadcast_to(expected, np.shape(actual)), rtol=3e-6)


def sums(x, sizes, ids, edges):
    basis = {"values": 0 * x[:1, :], "vectors": keras.ops.ones_like(x)}
    halves = keras.ops.minimum(edges[:, 0], 1)
    merged = layers.CoarseGraph()(halves, edges, x[:, 0])["edge_weights"]
    return {
        "mean": layers.GlobalGraphPooling()(x, sizes) * COUNT,
        "sum": layers.ClusterPooling("sum")(x, ids),
        "hub": conv("sum")(x, edges, 0 * x)[:1, :],
        "hub_mean": conv("mean")(x, edges, 0 * x + 0.3)[:1, :] * COUNT,
        "merged": merged + 0.1,
        "projected": layers.HeatDiffusion()(x, basis, sizes)[:1, :],
    }


def test_forward(kernels):
    for name, total in sums(*map(tf.constant, (TENTHS, SIZES, ZEROS, INWARDS))).items():
        assert_allclose(total, 1e5, rtol=3e-6, err_msg=name)


def test_in_an_exported_file(tmp_path):
    batch = {"x": TENTHS, "sizes": SIZES, "ids": ZEROS, "edges": INWARDS}
    inputs = {
        k: keras.Input(a.shape[1:], None, a.dtype, name=k) for k, a in batch.items()
    }
    stock = exported(keras.Model(inputs, sums(**inputs)), tmp_path, native=True)
    for served in (stock, OnnxModel(stock.path, kernels=library.for_onnxruntime())):
        for name, total in served(batch).items():
            assert_allclose(total, 1e5, rtol=3e-6, err_msg=name)


def test_a_mean_of_more_ones_than_float32_can_count(kernels):
    count = 2**24 + 2**22
    mean = layers.GlobalGraphPooling()(tf.ones((count, 1)), np.array([count]))
    assert_accurate(mean, 1)


def gradients(function, x, weights=lambda: []):
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(x))
        y = function(x)
    return tape.gradient(y, [x, *weights()], tf.fill(y.shape, 0.1))


@pytest.mark.parametrize("channels", [1, 64])
def test_the_gradients_of_a_hub(channels, kernels):
    layer, pseudo = conv("sum"), np.zeros((COUNT, 1), "float32")
    nodes, kernel, bias = gradients(
        lambda x: layer(x, INWARDS[:, ::-1], pseudo, targets=pseudo),
        np.ones((1, channels), "float32"),
        lambda: layer.weights,
    )
    for gradient in (nodes, kernel[0], bias):
        assert_accurate(gradient, 1e5)


def test_the_gradient_for_a_kernel_on_many_nodes():
    layer, loops = layers.SplineConv(1, 2000, use_bias=False), INWARDS[:, [0, 0]]
    _, kernel, root = gradients(
        lambda x: layer(x, loops, 0 * TENTHS), 10 * TENTHS, lambda: layer.weights
    )
    assert_accurate(kernel[0], 1e5)
    assert_accurate(root, 1e5)


def test_the_gradients_of_unpooling_and_normalization(kernels):
    [pooled] = gradients(lambda x: layers.ClusterUnpooling()(x, ZEROS), TENTHS[:1])
    assert_accurate(pooled, 1e5)
    layer, signs = layers.GraphNormalization(1e-12), np.resize([0.1, 0.7], (COUNT, 4))
    signs = np.sort(signs.reshape(4, -1), axis=1).T.astype("float32")
    assert_accurate(abs(layer(signs, SIZES)), 1)
    assert_accurate(
        gradients(lambda x: layer(x, SIZES), signs, lambda: [layer.offset])[1], 1e5
    )


def test_chebyshevs_recurrence_at_a_hub(kernels):
    edges = np.vstack([INWARDS[1:], INWARDS[1:, ::-1]])
    layer = layers.ChebyshevConv(1, 2, kernel_initializer="ones")
    output = layer(TENTHS, edges, np.full(len(edges), 0.1, "float32"))
    assert_accurate(output[0], 0.1 - 0.1 * (COUNT - 1) ** 0.5)
