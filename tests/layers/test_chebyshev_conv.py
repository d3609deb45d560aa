import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.layers import ChebyshevConv
from tests.graphs import dense_laplacian, path, ring, tangle, with_kernel
from tests.support import batch_of, reference_cases


def convolved(kernel, *inputs, **options):
    size, _, filters = np.shape(kernel)
    layer = ChebyshevConv(filters, size, dtype="float64", **options)
    return with_kernel(layer, kernel, *inputs)(*inputs).numpy()


@pytest.mark.parametrize("name", ["k1", "k2", "k4", "k5"])
def test_it_matches_pytorch_geometric(name):
    case = reference_cases("chebyshev_conv")[name]
    inputs = (case[key] for key in ("kernel", "nodes", "edges", "edge_weights"))
    actual = convolved(*inputs, lambda_max=float(case["lambda_max"]))
    assert_allclose(actual, case["output"], atol=1e-9)


@pytest.mark.parametrize("seed", range(16))
def test_it_applies_the_polynomials_to_the_eigenvalues(seed):
    rng = np.random.default_rng(seed)
    graph = tangle(rng, rng.integers(1, 30), rng.integers(40))
    kernel = rng.normal(size=rng.integers(1, 7, 3))
    x = rng.normal(size=(3, graph.num_nodes, kernel.shape[1]))
    values, vectors = np.linalg.eigh(dense_laplacian(graph, "symmetric"))
    g = np.polynomial.chebyshev.chebval(2 * values / 2.5 - 1, kernel)
    expected = np.einsum("nd,cod,md,bmc->bno", vectors, g, vectors, x, optimize=True)
    for rows in (slice(None), 0):
        inputs = x[rows], graph.edges, graph.edge_weights
        assert_allclose(
            convolved(kernel, *inputs, lambda_max=2.5), expected[rows], atol=1e-10
        )


@pytest.mark.parametrize(
    ("lambda_max", "expected"),
    [(2, [0, -1 / 2, -1 / 2]), (1.5, [1 / 3, -2 / 3, -2 / 3])],
)
def test_the_first_order_term_on_a_triangle(lambda_max, expected):
    inputs = np.eye(3, 1), ring(3).edges
    actual = convolved([[[0]], [[1]]], *inputs, lambda_max=lambda_max)
    assert_allclose(actual.ravel(), expected, atol=1e-12)


def test_an_isolated_node_is_filtered_as_eigenvalue_zero():
    no_edges = np.empty((0, 2), int)
    assert convolved([[[1]], [[10]], [[100]]], np.ones((1, 1)), no_edges) == 91
    assert convolved(np.ones((3, 2, 1)), np.ones((0, 2)), no_edges).shape == (0, 1)


def test_a_directed_graph_is_normalised_by_its_in_degrees():
    graph = gdl.Graph([[0, 1], [1, 2], [2, 0], [0, 2], [3, 0]])
    actual = convolved([[[0]], [[1]]], np.eye(4)[..., None], graph.edges)
    assert_allclose(actual[..., 0].T, dense_laplacian(graph, "symmetric") - np.eye(4))


def test_a_graph_does_not_see_its_batch():
    rng, layer = np.random.default_rng(0), ChebyshevConv(2, 4)
    graphs = [
        tangle(rng, n, 2 * n).replace(nodes=rng.normal(size=(n, 3))) for n in (5, 0, 9)
    ]

    def run(*graphs):
        batch = batch_of(*graphs)
        return layer(batch["nodes"], batch["edges"], batch["edge_weights"])

    assert_allclose(run(*graphs), np.concatenate([run(g) for g in graphs]), atol=1e-6)


@pytest.mark.parametrize("filters", [1, 3])
def test_gradients_reach_the_nodes_and_the_weights(filters):
    rng, layer = np.random.default_rng(0), ChebyshevConv(filters, 4, dtype="float64")
    graph = path(4, rng.uniform(0.5, 1, 3))
    exact, numeric = tf.test.compute_gradient(
        lambda x, weights: layer(x, graph.edges, weights),
        [rng.normal(size=(5, 2)), np.array(graph.edge_weights)],
    )
    for actual, expected in zip(exact, numeric, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("edges", "weights", "message"),
    [
        ([[0, 2]], None, r"target 2, outside the valid range \[0, 2\)"),
        ([[-1, 0]], None, "source -1"),
        ([[0, 1, 1], [1, 0, 0]], None, "pass its transpose"),
        ([[0, 1]], [-1.0], "finite and not negative"),
        ([[0, 1]], [np.nan], "finite and not negative"),
        ([[0, 1]], [1.0, 1.0], "one row for each edge"),
    ],
)
def test_bad_edges_and_weights_are_refused(edges, weights, message):
    weights = None if weights is None else np.array(weights)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        ChebyshevConv(1, 2)(np.ones((2, 1)), np.array(edges), weights)


def test_under_xla_a_bad_edge_or_weight_gives_nan():
    layer = tf.function(ChebyshevConv(1, 2), jit_compile=True)

    def run(target, weight):
        return layer(tf.ones((2, 1)), np.array([[0, target]]), np.float32([weight]))

    assert np.isfinite(run(1, 1)).all()
    assert np.isnan(run(2, 1)).any() and np.isnan(run(1, -1)).any()
