import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.layers import LaplacianSpectrum
from tests.graphs import dense_laplacian, path, ring, tangle

pytestmark = pytest.mark.filterwarnings("error:The cut-off")

SIGNATURE = [
    tf.TensorSpec([None, 1]),
    tf.TensorSpec([None, 2], tf.int64),
    tf.TensorSpec([None]),
]


def inputs_of(graph):
    weights = graph.edge_weights
    weights = np.ones(len(graph.edges)) if weights is None else weights
    return np.array(graph.nodes), graph.edges, weights.astype("float32")


def traced(layer, **options):
    return tf.function(layer, input_signature=SIGNATURE, **options)


@pytest.mark.parametrize("normalization", [None, "symmetric"])
@pytest.mark.parametrize("which", ["lowest", "highest"])
def test_it_equals_the_spectrum_on_the_host_signs_included(normalization, which):
    layer = traced(LaplacianSpectrum(5, normalization, which))
    for graph in (path(8), tangle(np.random.default_rng(0), 30, 120)):
        basis, expected = (
            layer(*inputs_of(graph)),
            gdl.spectrum(graph, 5, normalization, which),
        )
        assert_allclose(basis["values"], expected.values, atol=1e-5)
        assert_allclose(basis["vectors"], expected.vectors, atol=1e-5)


@pytest.mark.parametrize("normalization", [None, "symmetric"])
@pytest.mark.parametrize(("count", "links"), [(0, 0), (3, 0), (20, 12)])
def test_all_modes_rebuild_the_laplacian_of_any_graph(normalization, count, links):
    graph = tangle(np.random.default_rng(0), count, links)
    layer = LaplacianSpectrum(None, normalization, dtype="float64")
    basis = layer(graph.nodes, graph.edges, graph.edge_weights)
    values, vectors = basis["values"].numpy(), basis["vectors"].numpy()
    expected = dense_laplacian(graph, normalization)
    assert_allclose(vectors * values @ vectors.T, expected, atol=1e-12)


def test_a_float32_layer_resolves_the_low_end():
    graph = path(400)
    values = LaplacianSpectrum(3)(graph.nodes, graph.edges)["values"]
    assert_allclose(values, 2 - 2 * np.cos(np.pi * np.arange(3) / 400), rtol=1e-6)


@pytest.mark.parametrize("wrap", [lambda layer: layer, traced])
def test_a_cutoff_inside_an_eigenspace_warns(wrap):
    with pytest.warns(UserWarning, match="modes=1, then 3"):
        wrap(LaplacianSpectrum(2))(*inputs_of(ring(6)))


@pytest.mark.parametrize(
    ("graph", "modes", "message"),
    [
        (gdl.Graph([[0, 1], [1, 0], [1, 2]]), 1, "edge 1 -> 2 .*symmetric=True"),
        (path(3, [1, -2]), 1, "not negative. Received: -2.* at edge 1"),
        (path(2), 6, "at most the number of nodes, 2. Received: 6"),
        (path(100_000), 1, "at most 4096 nodes. Received: 100000"),
    ],
)
def test_bad_graphs_are_refused(graph, modes, message):
    with pytest.raises(ValueError, match=message):
        LaplacianSpectrum(modes)(*inputs_of(graph))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        traced(LaplacianSpectrum(modes))(*inputs_of(graph))


def test_under_xla_asymmetric_weights_give_nan():
    layer = traced(LaplacianSpectrum(2), jit_compile=True)
    nodes, edges, weights = inputs_of(path(3))
    assert_allclose(layer(nodes, edges, weights)["values"], [0, 1], atol=1e-6)
    assert np.isnan(
        layer(nodes, edges, weights * np.float32([2, 1, 1, 1]))["vectors"]
    ).all()


def test_no_gradient_reaches_the_weights():
    nodes, edges, weights = map(tf.constant, inputs_of(ring(4)))
    with tf.GradientTape() as tape:
        tape.watch(weights)
        basis = LaplacianSpectrum()(nodes, edges, weights)
    assert tape.gradient(basis, weights) is None
