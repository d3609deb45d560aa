import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.layers import LocallyConnected
from tests.graphs import path, star, with_kernel
from tests.support import random_graph


@pytest.mark.parametrize("seed", range(10))
def test_it_matches_a_loop_over_each_nodes_sources(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 25)
    graph = star(count) if seed < 3 else random_graph(rng, count, rng.integers(60))
    x = tf.constant(rng.normal(size=(2, graph.num_nodes, 3)))
    layer = LocallyConnected(4, graph, bias_initializer="normal", dtype="float64")
    upstream = rng.normal(size=(2, graph.num_nodes, 4))
    with tf.GradientTape() as tape:
        tape.watch(x)
        output = layer(x)
    gradients = tape.gradient(output, [x, layer.kernel], tf.constant(upstream))

    kernel, bias = layer.get_weights()
    pairs = {(i, j) for j, i in graph.edges} | {(i, i) for i in range(graph.num_nodes)}
    expected, to_x, to_kernel = np.stack([bias, bias]), np.zeros(x.shape), []
    for (i, j), weights in zip(sorted(pairs), kernel, strict=True):
        expected[:, i] += x.numpy()[:, j] @ weights
        to_x[:, j] += upstream[:, i] @ weights.T
        to_kernel.append(x.numpy()[:, j].T @ upstream[:, i])
    assert_allclose(output, expected, atol=1e-12)
    assert_allclose(layer(x[0]), expected[0], atol=1e-12)
    assert_allclose(gradients[0], to_x, atol=1e-12)
    assert_allclose(gradients[1], to_kernel, atol=1e-12)


def test_with_shared_weights_on_a_grid_it_is_a_plain_convolution():
    image, plain = (
        np.random.default_rng(0).random((1, 4, 5, 2)),
        keras.layers.Conv2D(3, 3, padding="same"),
    )
    expected = plain(image)
    cells = list(np.ndindex(4, 5))
    offsets = [np.subtract(j, i) + 1 for i in cells for j in cells]
    kernel = [plain.kernel[a, b] for a, b in offsets if 0 <= a < 3 and 0 <= b < 3]
    x, layer = image.reshape(1, 20, 2), LocallyConnected(3, gdl.Graph.from_grid((4, 5)))
    actual = with_kernel(layer, kernel, x)(x)
    assert_allclose(actual, np.reshape(expected, (1, 20, 3)), atol=1e-6)


def test_a_hub_costs_no_more_than_its_edges():
    # Padding every node to the hub's degree would take 40 GB.
    layer = LocallyConnected(1, star(100_000), kernel_initializer="ones")
    output = layer(np.ones((100_001, 1))).numpy()
    assert output[0] == 100_001 and (output[1:] == 2).all()


def test_an_infinite_value_reaches_only_its_neighbours():
    output = LocallyConnected(1, path(5))(np.array([[np.inf], [1], [1], [1], [1]]))
    assert np.isfinite(output).ravel().tolist() == [False, False, True, True, True]


def test_bad_graphs_and_inputs_are_refused():
    with pytest.raises(ValueError, match="graph has 3 nodes, but `nodes` has 4"):
        LocallyConnected(1, path(3))(keras.Input((4, 1)))
    signature = [tf.TensorSpec([None, None, 1])]
    traced = tf.function(LocallyConnected(1, path(3)), input_signature=signature)
    with pytest.raises(tf.errors.InvalidArgumentError, match="graph has 3 nodes"):
        traced(tf.ones((2, 4, 1)))
    with pytest.raises(ValueError, match="at least one node"):
        LocallyConnected(1, gdl.Graph([]))
    with pytest.raises(TypeError, match="must be a Graph"):
        LocallyConnected(1, path(3).edges)
