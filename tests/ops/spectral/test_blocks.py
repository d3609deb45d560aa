import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_gdl.ops.spectral import blocks

# The last two take the loop, and the others the tiles.
SIZES = [[], [0], [0, 0], [1], [3, 0, 40, 1], [500, *[2] * 30], [201], [700, 0, 1, 300]]


def operands(sizes):
    normal = np.random.default_rng(len(sizes)).standard_normal
    count = sum(sizes)
    return normal((count, 3)), normal((count, 2)), normal((len(sizes), 3, 2))


def by_definition(left, right, matrices, sizes):
    members = np.eye(len(sizes))[np.repeat(np.arange(len(sizes)), np.int64(sizes))]
    return (
        tf.einsum("ng,na,nb->gab", members, left, right),
        tf.einsum("ng,na,gab->nb", members, left, matrices),
    )


def products(left, right, matrices, sizes):
    sizes = tf.cast(sizes, tf.int64)
    return blocks.project(left, right, sizes), blocks.expand(left, matrices, sizes)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_the_products_and_two_orders_of_gradients_match_the_definition(sizes):
    inputs = [tf.constant(x) for x in operands(sizes)]

    def results_of(function):
        with tf.GradientTape() as outer, tf.GradientTape() as inner:
            outer.watch(inputs), inner.watch(inputs)
            outputs = function(*inputs, sizes)
            loss = sum(tf.reduce_sum(tf.sin(output)) for output in outputs)
        with outer:
            first = inner.gradient(loss, inputs)
            penalty = sum(tf.reduce_sum(gradient**2) for gradient in first)
        return *outputs, *first, *outer.gradient(penalty, inputs)

    pairs = zip(results_of(products), results_of(by_definition), strict=True)
    for actual, expected in pairs:
        assert_allclose(actual, expected, atol=1e-7, strict=True)


def test_xla_gives_the_same_products():
    inputs = *map(tf.constant, operands(SIZES[4])), SIZES[4]
    compiled = tf.function(products, jit_compile=True)(*inputs[:3], np.int64(SIZES[4]))
    for actual, expected in zip(compiled, by_definition(*inputs), strict=True):
        assert_allclose(actual, expected)


@pytest.mark.parametrize("sizes", [[3, 5, 2], [300, 500, 200]])
@pytest.mark.parametrize("graph", range(3))
def test_nan_stays_in_its_graph(sizes, graph):
    left, right, matrices = operands(sizes)
    rows = np.repeat(range(3), sizes) == graph
    left[rows] = right[rows] = matrices[graph] = np.nan
    projected, expanded = products(*map(tf.constant, (left, right, matrices)), sizes)
    assert np.isnan(projected).any(axis=(1, 2)).tolist() == [
        n == graph for n in range(3)
    ]
    assert (np.isnan(expanded).any(axis=1) == rows).all()


def test_a_large_graph_among_small_ones_takes_linear_memory():
    # Padded to the largest graph, one operand would take 400 GB.
    sizes = tf.constant([10**6] + [1] * 10**5, tf.int64)
    ones = tf.ones([1_100_000, 1])
    sums = blocks.project(ones, ones, sizes)
    assert_allclose(sums[:, 0, 0], sizes)
    assert_allclose(blocks.expand(ones, sums, sizes)[:, 0], np.repeat(sizes, sizes))
