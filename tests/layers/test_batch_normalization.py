"""Our batch normalization, held to Keras's."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl


def train(layer, activation, x):
    x = tf.constant(x)
    layer.build(x.shape)
    rng = np.random.default_rng(0)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(size=weight.shape))
    variables = [x, *(weight.value for weight in layer.trainable_weights)]
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = activation(layer(x, training=True))
            loss = tf.reduce_sum(tf.sin(y))
        first = inner.gradient(loss, variables)
        norm = sum(tf.reduce_sum(g * g) for g in first)
    second = outer.gradient(norm, variables)
    return y, *first, *second, *layer.get_weights(), activation(layer(x))


@pytest.mark.parametrize(
    ("shape", "activation", "options"),
    [
        ((5000, 70), "relu", {}),
        ((3, 5), None, {"momentum": 0.5}),
        ((90, 3), "elu", {"scale": False, "center": False}),
        ((70, 5), "relu", {"renorm": True, "renorm_momentum": 0.8}),
        ((70, 5), None, {"renorm": True, "renorm_clipping": {"rmax": 2, "dmax": 3}}),
        ((70, 5), None, {"renorm": True, "renorm_clipping": {"rmin": 2}}),
        ((2, 9, 4), "relu", {}),
    ],
)
def test_results_weights_and_two_derivatives_are_kerass(
    shape, activation, options, kernels
):
    x = np.random.default_rng(0).normal(3, 2, shape)
    options = {**options, "dtype": "float64"}
    ours = gdl.layers.BatchNormalization(activation=activation, **options)
    theirs = keras.layers.BatchNormalization(**options)
    for result, expected in zip(
        train(ours, tf.identity, x),
        train(theirs, keras.activations.get(activation), x),
        strict=True,
    ):
        assert_allclose(result, expected, 0, 1e-7 * np.abs(expected).max(initial=1))


def test_many_rows_far_from_zero_keep_their_variance(kernels):
    x = np.random.default_rng(0).normal(1e4, 1, (300_000, 2)).astype("float32")
    layer = gdl.layers.BatchNormalization(momentum=0)
    layer(x, training=True)
    assert_allclose(layer.moving_variance, x.astype(float).var(0), 1e-5)


def test_an_empty_batch_changes_nothing(kernels):
    layer = gdl.layers.BatchNormalization()
    assert layer(np.zeros((0, 2), "float32"), training=True).shape == (0, 2)
    assert_allclose(layer.get_weights()[2:], [[0, 0], [1, 1]])
