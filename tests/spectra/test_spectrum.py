import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csgraph

import keras_gdl as gdl
from keras_gdl.spectra import eigenpairs, lanczos
from tests.graphs import (
    dense_laplacian,
    path,
    ring,
    star,
    tangle,
    undirected,
    union,
)

no_warning = pytest.mark.filterwarnings("error:The cut-off")
any_cutoff = pytest.mark.filterwarnings("ignore:The cut-off")


def assert_eigenpairs(graph, spectrum, expected, normalization=None):
    values, vectors = spectrum
    weights = graph.to_adjacency().astype(float)
    matrix = (
        dense_laplacian(graph, normalization)
        if normalization
        else csgraph.laplacian(weights)
    )
    assert_allclose(values, expected, atol=1e-9)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-7)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-9)


@pytest.fixture(params=["stacked", "scipy", "shift-invert", "lanczos"])
def solver(request, monkeypatch):
    """Sends small graphs to each solver."""
    if request.param != "stacked":
        monkeypatch.setattr(eigenpairs, "MAX_STACKED_NODES", 4)
    if request.param == "scipy":
        monkeypatch.setattr(eigenpairs, "_NODES_PER_SPARSE_MODE", 10**6)
    elif request.param != "stacked":
        monkeypatch.setattr(eigenpairs, "_sparse", lanczos.lowest)  # No fallback.
    monkeypatch.setattr(lanczos, "_fills_in", lambda _: request.param == "lanczos")


@any_cutoff
@pytest.mark.parametrize("normalization", [None, "symmetric"])
@pytest.mark.parametrize("which", ["lowest", "highest"])
def test_random_graphs_match_a_dense_decomposition(solver, normalization, which):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        graph, modes = tangle(rng, 250, 200 + 100 * seed), rng.integers(1, 16)
        expected = np.linalg.eigvalsh(dense_laplacian(graph, normalization))
        expected = expected[:modes] if which == "lowest" else expected[-modes:]
        spectrum = gdl.spectrum(graph, modes, normalization, which)
        assert_eigenpairs(graph, spectrum, expected, normalization)


def test_signs_do_not_depend_on_the_solver(solver):
    # A path's modes are cosines, whose largest entries come in mirrored pairs.
    waves = np.cos(np.pi * np.outer(np.arange(128) + 0.5, np.arange(4)) / 128)
    expected = waves / np.linalg.norm(waves, axis=0)
    largest = np.argmax(np.abs(expected).round(10), axis=0)
    expected *= np.sign(expected[largest, range(4)])
    assert_allclose(gdl.spectrum(path(128), 4).vectors, expected, atol=1e-8)


def test_the_sparse_solver_gives_the_same_bits_each_time():
    graph = ring(1500)
    assert_array_equal(gdl.spectrum(graph, 5).vectors, gdl.spectrum(graph, 5).vectors)


@pytest.mark.parametrize("count", [3, 3000])
@no_warning
def test_two_separate_paths_have_each_eigenvalue_twice(count):
    graph, second = union(path(count), path(count)), 2 - 2 * np.cos(np.pi / count)
    spectrum = gdl.spectrum(graph, 4)
    assert_eigenpairs(graph, spectrum, [0, 0, second, second])
    assert_allclose(spectrum.values, [0, 0, second, second], rtol=1e-7)


@no_warning
def test_many_components_of_mixed_sizes():
    graph = union(path(2), path(1200), *[path(1), path(3)] * 50)
    second = 2 - 2 * np.cos(np.pi / 1200)
    assert_eigenpairs(graph, gdl.spectrum(graph, 103), [0] * 102 + [second])


@no_warning
def test_the_sparse_solver_finds_every_copy_of_an_eigenvalue(solver):
    corners = np.arange(2**9)
    cube = gdl.Graph([(i, i ^ 2**axis) for i in corners for axis in range(9)])
    assert_eigenpairs(cube, gdl.spectrum(cube, 46), [0] + [2] * 9 + [4] * 36)


def spokes(hub, count):
    return np.stack([np.full(count, hub), np.arange(count)], 1)


@any_cutoff
@pytest.mark.slow
def test_a_hub_is_kept_from_the_search_for_an_order(monkeypatch):
    """That search takes the square of the largest degree."""
    factorize, degrees = lanczos.linalg.splu, []

    def spy(matrix, order, **options):
        degrees.append(0 if order == "NATURAL" else np.diff(matrix.indptr).max())
        return factorize(matrix, order, **options)

    monkeypatch.setattr(lanczos.linalg, "splu", spy)
    graph = star(150_000)
    assert_eigenpairs(graph, gdl.spectrum(graph, 3), [0, 1, 1])
    assert max(degrees) == 1


@any_cutoff
@pytest.mark.parametrize("which", ["lowest", "highest"])
def test_a_wheel_has_the_modes_of_its_rim_lifted_by_one(which):
    count = 20_000
    graph = undirected([ring(count).edges[:count], spokes(count, count)])
    rim = 3 - 2 * np.cos(2 * np.pi * np.arange(1, count) / count)
    expected = np.sort([0, *rim, count + 1])
    expected = expected[:5] if which == "lowest" else expected[-4:]
    spectrum = gdl.spectrum(graph, len(expected), which=which)
    assert_eigenpairs(graph, spectrum, expected)


@any_cutoff
@pytest.mark.parametrize("normalization", [None, "symmetric"])
@pytest.mark.parametrize("which", ["lowest", "highest"])
def test_graphs_with_hubs_match_a_dense_decomposition(
    monkeypatch, normalization, which
):
    monkeypatch.setattr(eigenpairs, "MAX_STACKED_NODES", 4)
    monkeypatch.setattr(eigenpairs, "_sparse", lanczos.lowest)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        hubs = [spokes(300 + hub, 300 - 100 * (seed % 2)) for hub in range(seed + 1)]
        links = np.concatenate([rng.integers(300, size=(60 * seed, 2)), *hubs])
        graph = undirected(links, rng.uniform(0.2, 2, len(links)))
        expected = np.linalg.eigvalsh(dense_laplacian(graph, normalization))
        expected = expected[:9] if which == "lowest" else expected[-9:]
        spectrum = gdl.spectrum(graph, 9, normalization, which)
        assert_eigenpairs(graph, spectrum, expected, normalization)


def test_a_large_random_graph_is_not_factorised(monkeypatch):
    monkeypatch.delattr(lanczos.linalg, "splu")
    rng = np.random.default_rng(0)
    shuffles = [np.stack([np.arange(8000), rng.permutation(8000)], 1) for _ in range(4)]
    graph = undirected(shuffles)
    spectrum = gdl.spectrum(graph, 2)
    assert_eigenpairs(graph, spectrum, [0, spectrum.values[1]])
    # A random 8-regular graph's second eigenvalue lies near 8 - 2 sqrt(7).
    assert spectrum.values[1] == pytest.approx(8 - 2 * 7**0.5, abs=0.03)


@any_cutoff
@pytest.mark.slow
def test_a_graph_held_by_negligible_weights_is_solved_densely_or_refused(monkeypatch):
    points = np.random.default_rng(0).random((1100, 2))
    graph = gdl.Graph.from_points(points, k=8, symmetric=True, sigma=0.004)
    assert_eigenpairs(graph, gdl.spectrum(graph, 10), np.zeros(10))
    monkeypatch.setattr(eigenpairs, "MAX_DENSE_NODES", 1000)
    with pytest.raises(RuntimeError, match=r"component of 1100 nodes.*Drop edges"):
        gdl.spectrum(graph, 10)


@pytest.mark.parametrize("normalization", [None, "symmetric"])
def test_an_isolated_node_has_eigenvalue_zero(normalization):
    graph = undirected([[0, 1], [1, 2]], [1, 0])
    values, vectors = gdl.spectrum(graph, normalization=normalization)
    assert_allclose(values, [0, 0, 2], atol=1e-12)
    assert vectors[:, 1].tolist() == [0, 0, 1]


@no_warning
def test_graphs_without_edges_or_nodes():
    assert gdl.spectrum(gdl.Graph([])).vectors.shape == (0, 0)
    for which in ("lowest", "highest"):
        graph = gdl.Graph([], num_nodes=3)
        assert_eigenpairs(graph, gdl.spectrum(graph, which=which), [0, 0, 0])


@no_warning
def test_one_edge_has_two_modes_and_not_six():
    assert_allclose(gdl.spectrum(path(2), 2).values, [0, 2])
    with pytest.raises(
        ValueError, match=r"at most the number of nodes, 2\. Received: 6"
    ):
        gdl.spectrum(path(2), 6)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_scale_of_the_weights_does_not_matter(solver, scale):
    values = gdl.spectrum(path(200, np.full(199, scale)), 3).values
    assert_allclose(values / scale, 2 - 2 * np.cos(np.pi * np.arange(3) / 200))


@pytest.mark.parametrize(
    ("graph", "modes", "which", "cure"),
    [
        (ring(8), 2, "lowest", "modes=1, then 3"),
        (ring(8), 4, "highest", "modes=3, then 5"),
        (ring(2000), 4, "lowest", "modes=3, then 5"),
        (star(9), 8, "lowest", "modes=9, then 1"),
        (star(1500), 20, "lowest", r"modes=1\."),
        (union(*[path(2)] * 20), 3, "lowest", "modes=20"),
    ],
)
def test_a_cutoff_inside_an_eigenspace_names_the_nearest_safe_one(
    graph, modes, which, cure
):
    with pytest.warns(UserWarning, match=f"repeated eigenvalue.*{cure}") as caught:
        spectrum = gdl.spectrum(graph, modes, which=which)
    assert len(spectrum.values) == modes and caught[0].filename == __file__


@no_warning
def test_close_but_distinct_eigenvalues_get_no_warning():
    assert np.all(np.diff(gdl.spectrum(path(20_000), 3, which="highest").values) > 0)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (gdl.Graph([[0, 1], [1, 0], [1, 2]]), "edge 1 -> 2 .*symmetric=True"),
        (gdl.Graph([[0, 1], [1, 0]], edge_weights=[1, 2]), "edge 1 -> 0 with weight 2"),
        (path(3, [1, -2]), "-2.0 on edge 1 -> 2.*abs"),
    ],
)
def test_bad_weights_name_an_edge_and_the_cure(graph, message):
    with pytest.raises(ValueError, match=message):
        gdl.spectrum(graph)


def test_weights_that_differ_by_rounding_are_symmetric():
    graph = gdl.Graph([[0, 1], [1, 0]], edge_weights=[1, 1 + 1e-7])
    assert_allclose(gdl.spectrum(graph).values, [0, 2], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "20000 nodes by 20000 modes is past the limit"),
        ({"modes": 5000}, "too large for the dense solver.*at most 2500"),
        ({"modes": 0}, "`modes` must be an integer"),
        ({"normalization": "random walk"}, "`normalization` must be one of"),
        ({"which": "low"}, "`which` must be one of"),
    ],
)
def test_bad_arguments_and_sizes_past_the_limits_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        gdl.spectrum(path(20_000), **arguments)


def test_a_matrix_is_not_a_graph():
    with pytest.raises(TypeError, match="must be a Graph"):
        gdl.spectrum(np.eye(3))
