import warnings

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl.layers import LaplacianSpectrum
from keras_gdl.ops.spectral import decomposition
from tests.graphs import dense_laplacian, path, ring, tangle, union
from tests.support import batch_of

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


@pytest.mark.slow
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


@pytest.mark.slow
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


def per_graph(layer):
    return tf.function(
        layer, input_signature=[*SIGNATURE, tf.TensorSpec([None], "int64")]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "choice", [(5, None, "lowest"), (5, "symmetric", "highest"), (None, None, "lowest")]
)
def test_each_graph_of_a_batch_gets_the_very_basis_that_it_gets_alone(
    monkeypatch, choice
):
    warnings.filterwarnings("ignore", "The cut-off")
    monkeypatch.setattr(decomposition, "_ENTRIES_PER_STACK", 2 * 9**2)
    rng, layer = np.random.default_rng(0), per_graph(LaplacianSpectrum(*choice))
    graphs = [tangle(rng, size, 2 * size) for size in (9, 3, 0, 20, 9, 1, 9, 3)]
    graphs.append(ring(9).replace(edge_weights=np.ones(18)))
    batch, width = batch_of(*graphs), choice[0] or 20
    shuffle = rng.permutation(len(batch["edges"]))
    edges, weights = batch["edges"][shuffle], batch["edge_weights"][shuffle]
    basis = layer(batch["nodes"], edges, weights, batch["graph_sizes"])
    assert not basis["values"][2].numpy().any()
    for number in np.flatnonzero(batch["graph_sizes"]):
        graph = graphs[number]
        modes = min(width, graph.num_nodes)
        alone, padding = (
            LaplacianSpectrum(modes, *choice[1:])(*inputs_of(graph)),
            (0, width - modes),
        )
        assert_array_equal(
            basis["values"][number], np.pad(alone["values"], padding, "edge")
        )
        assert_allclose(
            basis["vectors"][batch["graph_ids"] == number],
            np.pad(alone["vectors"], [(0, 0), padding]),
            atol=1e-6,
        )


@pytest.mark.parametrize("sizes", [[], [0, 0]])
def test_a_batch_without_nodes(sizes):
    basis = per_graph(LaplacianSpectrum(3))(*inputs_of(gdl.Graph([])), np.int64(sizes))
    assert (basis["values"].shape, basis["vectors"].shape) == ((len(sizes), 3), (0, 3))


def test_the_limit_holds_for_a_graph_and_not_for_the_batch():
    layer, inputs = LaplacianSpectrum(2), inputs_of(union(*[path(10)] * 1000))
    values = layer(*inputs, np.full(1000, 10))["values"]
    assert_allclose(values, [[0, 2 - 2 * np.cos(np.pi / 10)]] * 1000, rtol=1e-6)
    with pytest.raises(ValueError, match=r"at most 4096 nodes\. Received: 5000"):
        layer(*inputs, np.array([5000, 5000]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graph", "sizes", "message"),
    [
        (path(5), [3, 2], "Edge 2 links two graphs"),
        (union(path(4), gdl.Graph([[0, 1]])), [4, 2], "edge 4 -> 5 with weight 1"),
    ],
)
def test_bad_batches_are_refused(graph, sizes, message):
    with pytest.raises(ValueError, match=message):
        LaplacianSpectrum(1)(*inputs_of(graph), np.array(sizes))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        per_graph(LaplacianSpectrum(1))(*inputs_of(graph), np.array(sizes))


def test_a_cutoff_inside_the_eigenspace_of_one_graph_of_a_batch_warns():
    inputs = inputs_of(union(path(6), ring(6), path(1)))
    with pytest.warns(UserWarning, match="modes=1, then 3"):
        LaplacianSpectrum(2)(*inputs, np.array([6, 6, 1]))
