import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csgraph

import keras_gdl as gdl
from tests.graphs import path, star, undirected
from tests.support import random_graph, random_mesh

both_methods = pytest.mark.parametrize("method", ["graclus", "covering"])


def neighbours_of(graph):
    matrix = graph.to_adjacency().toarray()
    return (matrix + matrix.T) * (1 - np.eye(graph.num_nodes))


def assert_connected(graph, clusters):
    inside = neighbours_of(graph) * (clusters[:, None] == clusters)
    assert csgraph.connected_components(inside)[0] == clusters.max() + 1


@both_methods
@pytest.mark.parametrize("seed", range(8))
def test_the_coarse_graph_sums_the_edges_and_averages_the_nodes(method, seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, 40, 90, edge_weights=rng.integers(4, size=90) / 2)
    coarse, clusters = gdl.coarsen(graph, method, seed=seed)
    members = np.eye(coarse.num_nodes)[clusters]
    expected = members.T @ graph.to_adjacency() @ members
    np.fill_diagonal(expected, 0)
    assert_allclose(coarse.to_adjacency().toarray(), expected)
    assert len(np.unique(coarse.edges, axis=0)) == len(coarse.edges)
    for name in ("nodes", "positions"):
        means = (members / members.sum(axis=0)).T @ getattr(graph, name)
        assert_allclose(getattr(coarse, name), means, atol=1e-6)
    assert_connected(graph, clusters)


@pytest.mark.parametrize("seed", range(8))
def test_graclus_leaves_no_two_single_neighbours(seed):
    graph = random_graph(np.random.default_rng(seed), 60, 100)
    clusters = gdl.coarsen(graph, seed=seed)[1]
    sizes = np.bincount(clusters)[clusters]
    assert sizes.max() == 2
    assert not neighbours_of(graph)[np.ix_(sizes == 1, sizes == 1)].any()


def test_graclus_goes_by_normalised_cut_and_not_by_weight():
    assert gdl.coarsen(path(4, [1, 1.5, 1]))[1].tolist() == [0, 0, 1, 1]
    assert gdl.coarsen(path(4, [1, 9, 1]))[1].tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    "weights", [None, np.arange(1, 100_000), np.log(np.arange(2, 100_001))]
)
def test_graclus_pairs_most_of_a_long_path(weights):
    clusters = gdl.coarsen(path(100_000, weights))[1]
    assert np.mean(np.bincount(clusters)[clusters] == 2) > 0.8


@both_methods
def test_graphs_with_few_edges(method):
    def clusters(links, count):
        return gdl.coarsen(undirected(links, num_nodes=count), method)[1].tolist()

    assert clusters([], 0) == []
    assert clusters([], 3) == [0, 1, 2]
    assert clusters([[0, 1], [2, 3]], 5) == [0, 0, 1, 1, 2]
    coarse = gdl.coarsen(path(2), method)[0]
    assert (coarse.num_nodes, len(coarse.edges)) == (1, 0)


@pytest.mark.parametrize("size", [None, 80, 150])
def test_a_covering_has_a_centre_linked_to_all_of_its_cluster(size):
    points = np.random.default_rng(0).random((200, 2))
    graph = gdl.Graph.from_points(points, k=6, symmetric=True, sigma=0.1)
    coarse, clusters = gdl.coarsen(graph, "covering", size)
    is_near = neighbours_of(graph) + np.eye(200) > 0
    for cluster in range(coarse.num_nodes):
        members = clusters == cluster
        assert is_near[np.ix_(members, members)].all(axis=1).any()
    assert coarse.num_nodes == size if size else coarse.num_nodes < 60


def test_a_covering_follows_the_strong_links():
    graph = path(6, [5, 0.1, 5, 0.1, 5])
    for seed in range(8):
        assert gdl.coarsen(graph, "covering", 3, seed)[1].tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("method", "size"),
    [("covering", n) for n in (1, 7, 100, 299, 300)] + [("graclus", 200)],
)
def test_size_is_the_exact_number_of_clusters(method, size):
    graph = random_mesh(np.random.default_rng(size), 300)
    coarse, clusters = gdl.coarsen(graph, method, size)
    assert coarse.num_nodes == size and set(clusters) == set(range(size))
    assert_connected(graph, clusters)


def test_a_large_star_is_covered_by_its_hub():
    assert gdl.coarsen(star(50_000), "covering")[0].num_nodes == 1
    assert gdl.coarsen(star(50_000), "covering", 20_000)[0].num_nodes == 20_000


@both_methods
def test_the_seed_alone_decides_ties(method):
    first, again, other = (gdl.coarsen(path(99), method, seed=n)[1] for n in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize(
    ("graph", "arguments", "message"),
    [
        (path(9), {"method": "metis"}, "`method` must be one of"),
        (path(9), {"size": 10}, "from 1 to 9"),
        (star(8), {"size": 4}, "One level of pairs leaves 8 clusters"),
        (path(3, [1, 0]), {"method": "covering", "size": 1}, "components, 2"),
        (path(3, [1, -1]), {}, "must not be negative"),
    ],
)
def test_bad_arguments_are_refused(graph, arguments, message):
    with pytest.raises(ValueError, match=message):
        gdl.coarsen(graph, **arguments)
