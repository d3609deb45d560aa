import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.analysis import commute_times, impulse_response, mode_energy
from tests.graphs import dense_laplacian, path, ring, union


@pytest.mark.parametrize("seed", range(4))
def test_commute_times_match_the_pseudo_inverse(seed):
    points = np.random.default_rng(seed).random((40, 2))
    graph = gdl.Graph.from_points(points, k=7, symmetric=True, sigma=0.3)
    inverse = np.linalg.pinv(dense_laplacian(graph), hermitian=True, rcond=1e-10)
    resistances = np.diag(inverse)[:, None] + np.diag(inverse) - 2 * inverse
    expected = graph.edge_weights.sum() * resistances
    assert_allclose(commute_times(graph), expected, rtol=1e-9)


def test_a_walk_stays_in_its_component():
    far = np.inf
    assert_allclose(
        commute_times(union(path(2), path(1), path(3))),
        [
            [0, 2, far, far, far, far],
            [2, 0, far, far, far, far],
            [far, far, 0, far, far, far],
            [far, far, far, 0, 4, 8],
            [far, far, far, 4, 0, 4],
            [far, far, far, 8, 4, 0],
        ],
    )


def test_a_link_too_weak_to_resolve_is_refused():
    with pytest.raises(ValueError, match="too weak"):
        commute_times(path(4, [1, 1e-30, 1]))


def test_a_chebyshev_filter_reaches_one_hop_less_than_its_size():
    graph = union(path(9), path(1))
    layer = gdl.layers.ChebyshevConv(3, kernel_size=3, bias_initializer="ones")
    values, hops, energy = impulse_response(
        lambda x: layer(x, graph.edges), graph, 2, 2
    )
    assert values.shape == (10, 2, 3)
    assert hops.tolist() == [2, 1, 0, 1, 2, 3, 4, 5, 6, -1]
    assert energy[:3].all() and not energy[3:].any()
    assert energy.sum() == pytest.approx(1)


def test_the_response_is_a_column_of_the_filter():
    matrix = np.arange(9.0).reshape(3, 3)
    response = impulse_response(lambda x: matrix @ x + 7, gdl.Graph([[1, 2]]), node=1)
    assert response.values.ravel().tolist() == [1, 4, 7]
    assert_allclose(response.energy, [16 / 66, 49 / 66])


def test_smooth_multipliers_make_a_local_filter():
    graph = path(100)
    basis = gdl.spectrum(graph)

    def nearby(kernel_size):
        layer = gdl.layers.SpectralConv(16, kernel_size)
        return impulse_response(lambda x: layer(x, basis), graph, 50).energy[:8].sum()

    assert nearby(6) > 0.95 and nearby(None) < 0.3


def test_a_model_without_nodes_in_its_output_is_refused():
    with pytest.raises(ValueError, match="each of the 3 nodes"):
        impulse_response(lambda x: x.sum(axis=1), path(3), 0)
    with pytest.raises(ValueError, match="`node` must be an integer from 0 to 2"):
        impulse_response(lambda x: x, path(3), 3)


def test_an_alternating_signal_lies_in_the_highest_mode():
    signals = np.stack([np.ones(8), 2 * (-1) ** np.arange(8)])[..., None]
    lowest, highest = (gdl.spectrum(ring(8), 3, which=w) for w in ("lowest", "highest"))
    assert_allclose(mode_energy(signals, lowest), [0.2, 0, 0], atol=1e-12)
    assert_allclose(mode_energy(signals, highest), [0, 0, 0.8], atol=1e-12)
    with pytest.raises(ValueError, match=r"must have shape \[8, channels\]"):
        mode_energy(signals[..., 0], lowest)
