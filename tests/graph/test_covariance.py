import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.graph import covariance


@pytest.mark.parametrize("k", [1, 4, 100])
@pytest.mark.parametrize(
    ("normalize", "measure"), [(True, np.corrcoef), (False, np.cov)]
)
def test_weights_are_the_largest_positive_ones(k, normalize, measure, monkeypatch):
    monkeypatch.setattr(covariance, "_ENTRIES_PER_BLOCK", 50)
    rng = np.random.default_rng(k)
    signals = rng.normal(size=(50, 12)) @ rng.normal(size=(12, 12)) + 100
    matrix = np.maximum(measure(signals.T) * (1 - np.eye(12)), 0)
    chosen = np.argsort(np.argsort(-matrix)) < k
    graph = gdl.covariance_graph(signals, k, normalize)
    assert_allclose(graph.to_adjacency().toarray(), matrix * (chosen | chosen.T))


def test_it_recovers_a_shuffled_ring_from_smooth_signals():
    rng = np.random.default_rng(0)
    noise, places = rng.normal(size=(500, 30, 2)), rng.permutation(30)
    graph = gdl.covariance_graph((noise + np.roll(noise, 1, axis=1))[:, places], k=2)
    steps = np.diff(places[graph.edges]) % 30
    assert len(steps) == 60 and set(steps.ravel()) == {1, 29}


def test_constant_features_are_isolated():
    graph = gdl.covariance_graph([[0.1, 0.1, 1, 2], [0.1, 0.1, 2, 5]] * 3, k=3)
    assert graph.num_nodes == 4 and graph.edges.tolist() == [[3, 2], [2, 3]]


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        (np.ones(5), "must have shape"),
        (np.ones((1, 5)), "at least two examples"),
        ([[0, 1], [np.nan, 2]], "must be finite"),
    ],
)
def test_bad_signals_are_refused(signals, message):
    with pytest.raises(ValueError, match=message):
        gdl.covariance_graph(signals, 2)
