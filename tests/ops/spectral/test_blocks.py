import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_gdl.ops.spectral import blocks

pytestmark = pytest.mark.usefixtures("kernels")

# In stock ops, the last two take the loop, and the others the tiles.
SIZES = [[], [0], [0, 0], [1], [3, 0, 40, 1], [500, *[2] * 30], [201], [700, 0, 1, 300]]


def operands(sizes, a=3, b=2):
    normal = np.random.default_rng(len(sizes)).standard_normal
    count = sum(sizes)
    shapes = (count, a), (count, b), (len(sizes), a, b), count
    return [normal(shape) for shape in shapes]


def by_definition(left, right, matrices, mass, sizes):
    members = np.eye(len(sizes))[np.repeat(np.arange(len(sizes)), np.int64(sizes))]
    members = members * mass[:, None]
    return (
        tf.einsum("ng,na,nb->gab", members, left, right),
        tf.einsum("ng,na,gab->nb", members, left, matrices),
    )


def products(left, right, matrices, mass, sizes):
    sizes = tf.cast(sizes, tf.int64)
    return (
        blocks.project(left, right, sizes, mass),
        blocks.expand(left, matrices, sizes, mass),
    )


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


@pytest.mark.parametrize("seed", range(12))
def test_any_widths_match_numpy(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 23, 65, 400, 2500], rng.integers(1, 5))
    dtype, tolerance = [("float32", 1e-3), ("float64", 1e-11)][seed % 2]
    widths = rng.choice([1, 7, 16, 33, 64, 130, 300], 2)
    left, right, matrices, mass = arrays = operands(sizes, *widths)
    projected, expanded = products(*(tf.constant(x, dtype) for x in arrays), sizes)
    for graph in range(len(sizes)):
        rows = np.repeat(range(len(sizes)), sizes) == graph
        weighted = left[rows] * mass[rows, None]
        assert_allclose(projected[graph], weighted.T @ right[rows], 0, tolerance)
        assert_allclose(
            expanded.numpy()[rows], weighted @ matrices[graph], 0, tolerance
        )


@pytest.mark.parametrize("widths", [(0, 2), (3, 0)])
def test_no_modes_or_no_channels_give_zeros(widths):
    arrays = operands([2, 3], *widths)
    projected, expanded = products(*map(tf.constant, arrays), [2, 3])
    assert_allclose(projected, np.zeros((2, *widths)), strict=True)
    assert_allclose(expanded, np.zeros((5, widths[1])), strict=True)


def test_xla_gives_the_same_products():
    inputs = *map(tf.constant, operands(SIZES[4])), SIZES[4]
    compiled = tf.function(products, jit_compile=True)(*inputs[:4], np.int64(SIZES[4]))
    for actual, expected in zip(compiled, by_definition(*inputs), strict=True):
        assert_allclose(actual, expected)


@pytest.mark.parametrize("sizes", [[3, 5, 2], [300, 500, 200]])
@pytest.mark.parametrize("graph", range(3))
def test_nan_stays_in_its_graph(sizes, graph):
    left, right, matrices, mass = arrays = operands(sizes)
    rows = np.repeat(range(3), sizes) == graph
    left[rows] = right[rows] = matrices[graph] = mass[rows] = np.nan
    projected, expanded = products(*map(tf.constant, arrays), sizes)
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
