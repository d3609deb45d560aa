"""What a `transform` may call must work in a forked process. TensorFlow doesn't."""

import multiprocessing

import keras
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests.graphs import ring, union


def with_values(graph, rng):
    return graph.replace(graph_data={"values": gdl.spectrum(graph, 6).values})


def test_a_transform_finds_a_spectrum_in_a_worker_process():
    tf.linalg.eigh(np.eye(100)[None].repeat(2, 0))  # Starts threads that a fork loses.
    graphs = [union(ring(100), ring(100))] * 4
    options = {"workers": 2, "use_multiprocessing": True}
    dataset = gdl.GraphDataset(graphs, batch_size=1, transform=with_values, **options)
    # A hang would stop the whole suite, so one worker first gets a time limit.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(with_values, (graphs[0], None)).get(timeout=120)
    inputs = dataset.inputs()
    model = keras.Model(inputs, keras.layers.Identity()(inputs["values"]))
    expected = [0, 0] + [2 - 2 * np.cos(2 * np.pi / 100)] * 4
    assert_allclose(model.predict(dataset, verbose=0), [expected] * 4, atol=1e-7)
