"""The depthwise and separable layers, held to a full one with the same function."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.layers import DepthwiseSplineConv, SeparableSplineConv
from tests.ops.spline.problems import random_problem

OPTIONS = "kernel_size", "degree", "closed", "aggregation"
rng = np.random.default_rng(0)
X = rng.normal(size=(30, 4)).astype("float32")
GEOMETRY = rng.integers(30, size=(200, 2)), rng.random((200, 2), "float32")


def by_full_kernels(layer, nodes, edges, pseudo, targets):
    x = gdl.ops.spline_conv(
        *(nodes, edges, pseudo, tf.linalg.diag(layer.kernel)),
        *(getattr(layer, name) for name in OPTIONS),
        num_targets=targets.shape[-2],
    )
    if isinstance(layer, DepthwiseSplineConv):
        return layer.activation(x + targets * layer.root_kernel + layer.bias)
    x = x @ layer.pointwise_kernel + targets @ layer.root_kernel
    return layer.activation(x + layer.bias)


def with_derivatives(function, variables):
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            output = function()
            loss = tf.reduce_sum(tf.sin(output))
        first = [tf.convert_to_tensor(g) for g in inner.gradient(loss, variables)]
        norm = sum(tf.reduce_sum(g * g) for g in first)
    second = outer.gradient(norm, variables, unconnected_gradients="zero")
    return output, *first, *map(tf.convert_to_tensor, second)


@pytest.mark.parametrize("seed", range(14))
def test_results_and_two_derivatives_are_those_of_a_diagonal_kernel(seed, kernels):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    options = {name: problem[name] for name in OPTIONS}
    options |= {"activation": [None, "elu", "tanh"][seed // 2 % 3], "dtype": "float64"}
    options["bias_initializer"] = "normal"
    layer = (
        SeparableSplineConv(problem["kernel"].shape[2], **options)
        if seed % 7 < 4
        else DepthwiseSplineConv(**options)
    )
    nodes, pseudo = (tf.Variable(problem[name]) for name in ("nodes", "pseudo"))
    edges, targets = problem["edges"] % nodes.shape[-2], None
    if seed % 5 == 1:
        shape = *nodes.shape[:-2], problem["num_targets"], nodes.shape[-1]
        edges, targets = problem["edges"], tf.constant(rng.normal(size=shape))
    layer(nodes, edges, pseudo, targets)
    variables = [nodes, pseudo, *(weight.value for weight in layer.weights)]
    roots = nodes if targets is None else targets
    for result, expected in zip(
        with_derivatives(lambda: layer(nodes, edges, pseudo, targets), variables),
        with_derivatives(
            lambda: by_full_kernels(layer, nodes, edges, pseudo, roots), variables
        ),
        strict=True,
    ):
        largest = np.abs(expected).max(initial=1)
        assert_allclose(result, expected, 0, 1e-10 * largest, strict=True)


@pytest.mark.parametrize("frozen", ["kernel", "pointwise_kernel", "root_kernel"])
def test_a_gradient_is_the_same_when_it_is_the_only_one(frozen):
    layer = SeparableSplineConv(5, 3, activation="relu")
    layer(X, *GEOMETRY)
    weight, results = getattr(layer, frozen).value, []
    for watches_all in (False, True):
        with tf.GradientTape(watch_accessed_variables=watches_all) as tape:
            tape.watch(weight)
            output = layer(X, *GEOMETRY)
        results.append(tape.gradient(output, weight))
    assert_allclose(*results, 0, 0)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_rounds_little_more_than_the_result(policy, kernels):
    layer, mixed = SeparableSplineConv(5, 3), SeparableSplineConv(5, 3, dtype=policy)
    x, results = tf.constant(X), []
    for each in layer, mixed:
        each(x, *GEOMETRY)
        each.set_weights(layer.get_weights())
        with tf.GradientTape() as tape:
            tape.watch(x)
            output = each(tf.cast(x, each.compute_dtype), *GEOMETRY)
        assert output.dtype == each.compute_dtype
        results.append([output, *tape.gradient(output, [x, *each.weights])])
    for expected, result in zip(*results, strict=True):
        assert_allclose(
            tf.cast(result, "float32"), expected, 0, np.abs(expected).max() / 50
        )


@pytest.mark.parametrize("layer", [DepthwiseSplineConv(3), SeparableSplineConv(5, 3)])
def test_a_refined_kernel_gives_the_same_result(layer):
    expected = layer(X, *GEOMETRY)
    assert_allclose(layer.refit(kernel_size=5)(X, *GEOMETRY), expected, atol=1e-5)


def test_the_pointwise_kernel_has_its_own_options():
    layer = SeparableSplineConv(
        5,
        3,
        pointwise_initializer="ones",
        pointwise_regularizer=keras.regularizers.L1(1),
    )
    copy = SeparableSplineConv.from_config(layer.get_config())
    copy(X, *GEOMETRY)
    assert copy.losses == [4 * 5]


def test_a_depthwise_root_term_refuses_targets_of_another_width():
    with pytest.raises(ValueError, match="as many channels as `nodes`"):
        DepthwiseSplineConv(3)(X, *GEOMETRY, X[:, :2])
    assert (
        DepthwiseSplineConv(3, use_root=False)(X, *GEOMETRY, X[:, :2]).shape == X.shape
    )
