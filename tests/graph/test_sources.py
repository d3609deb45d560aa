"""Graphs from points, grids, images, matrices and NetworkX."""

import networkx
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from keras_gdl import Graph, GraphDataset


def linked(graph):
    """`[source, target]`: the number of such edges."""
    return graph.replace(edge_weights=None).to_adjacency().toarray()


@pytest.mark.parametrize("seed", range(8))
def test_nearest_neighbours_match_a_full_search(seed):
    rng = np.random.default_rng(seed)
    count, k = rng.choice([1, 2, 5, 60]), rng.choice([1, 4, 100])
    points = rng.integers(4, size=(count, 2)) if seed % 2 else rng.random((count, 3))
    radius = rng.choice([np.inf, 0.4, 1])
    links = linked(Graph.from_points(points, k, None if radius == np.inf else radius))
    distances = cdist(points, points)
    assert links.max(initial=0) <= 1 and not links.diagonal().any()
    for target in range(count):
        nearest = np.sort(np.delete(distances[:, target], target))[:k]
        found = np.sort(distances[links[:, target] > 0, target])
        assert_allclose(found, nearest[nearest <= radius])


def test_a_radius_includes_its_border_and_duplicates():
    points = np.random.default_rng(0).integers(4, size=(40, 2))
    expected = (cdist(points, points) <= 1) & ~np.eye(40, dtype=bool)
    assert_array_equal(linked(Graph.from_points(points, radius=1)), expected)


def test_many_copies_of_one_point_each_get_their_neighbours():
    graph = Graph.from_points(np.zeros((200_000, 3)), k=3)
    assert (np.bincount(graph.edges[:, 1]) == 3).all()
    assert (graph.edges[:, 0] != graph.edges[:, 1]).all()


def test_symmetric_graphs_have_gaussian_weights():
    graph = Graph.from_points([[0.0], [1.0], [3.0]], k=1, symmetric=True, sigma=2)
    near, far = np.exp([-1 / 8, -4 / 8])
    expected = [[0, near, 0], [near, 0, far], [0, far, 0]]
    assert_allclose(graph.to_adjacency().toarray(), expected)


def test_no_points_make_an_empty_graph():
    for options in ({"k": 3}, {"radius": 1}):
        assert Graph.from_points(np.zeros((0, 3)), **options).num_nodes == 0


@pytest.mark.parametrize("shape, radius", [((5,), 2), ((4, 6), 1), ((3, 2, 4), 5)])
def test_a_grid_links_each_cell_to_its_window(shape, radius):
    graph = Graph.from_grid(shape, radius)
    assert_array_equal(graph.positions, list(np.ndindex(*shape)))
    distances = cdist(graph.positions, graph.positions, "chebyshev")
    assert_array_equal(linked(graph), (distances > 0) & (distances <= radius))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Graph.from_points(np.eye(3)), "`k`, `radius` or both"),
        (lambda: Graph.from_points([[np.nan]], k=1), "must be finite"),
        (lambda: Graph.from_points(np.zeros((20_000, 1)), radius=1), "the limit is"),
        (lambda: Graph.from_points(np.zeros((20_000, 1)), k=20_000), "the limit is"),
        (lambda: Graph.from_grid((10**5, 10**5)), "the limit is"),
        (lambda: Graph.from_adjacency(np.ones((2, 3))), "must be square"),
        (lambda: Graph.from_image(np.ones(5)), "`image` must be"),
    ],
)
def test_bad_input_is_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_superpixels_follow_the_colours():
    image = np.zeros((20, 20, 3), np.uint8)
    image[:, 7:] = [255, 0, 51]
    graph = Graph.from_image(image, superpixels=16, compactness=0.05)
    is_right = graph.positions[:, 1] > 6.5
    assert_allclose(graph.nodes, np.outer(is_right, [1, 0, 0.2]), atol=1e-6)
    assert 8 <= graph.num_nodes <= 24
    assert_array_equal(linked(graph), linked(graph).T)
    assert networkx.is_strongly_connected(graph.to_networkx())


@pytest.mark.parametrize(
    "kind", [np.array, scipy.sparse.csc_array, scipy.sparse.coo_matrix]
)
def test_a_matrix_makes_a_round_trip(kind):
    dense = np.array([[0, 2.5, 0], [0, 1, 0], [0, 0, 0]])
    graph = Graph.from_adjacency(kind(dense))
    assert graph.edges.tolist() == [[0, 1], [1, 1]] and graph.num_nodes == 3
    assert_array_equal(graph.to_adjacency().toarray(), dense)


def test_the_users_matrix_is_left_alone():
    matrix = scipy.sparse.csc_array(([0.0, 1.0], [0, 1], [0, 2, 2]), shape=(2, 2))
    assert Graph.from_adjacency(matrix).edges.tolist() == [[1, 0]]
    assert matrix.nnz == 2


def test_networkx_makes_a_round_trip():
    graph = Graph(
        [[0, 1], [0, 1], [2, 0]],
        nodes=[[1], [2], [3], [4]],
        positions=np.eye(4),
        edge_weights=[0.5, 2, 3],
        node_data={"kind": [3, 1, 4, 1]},
        edge_data={"bond": [[1, 2], [3, 4], [5, 6]]},
        graph_data={"speed": 2.5},
    )
    again = Graph.from_networkx(graph.to_networkx())
    assert repr(again) == repr(graph)
    for name in ("edges", "nodes", "positions", "edge_weights"):
        assert_array_equal(getattr(again, name), getattr(graph, name))
    assert_array_equal(again.edge_data["bond"], graph.edge_data["bond"])


def test_an_undirected_graph_with_names_gets_edges_both_ways():
    given = networkx.Graph([("b", "a", {"weight": 3}), ("a", "a")])
    given.nodes["b"]["club"] = "chess"
    with pytest.warns(UserWarning, match="'club' is left out"):
        graph = Graph.from_networkx(given)
    assert graph.to_adjacency().toarray().tolist() == [[0, 3], [3, 1]]


@pytest.mark.parametrize("k", [None, 5])
@pytest.mark.parametrize("start", [0, -0.5, 10_000])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_radius_follows_the_rounding_of_the_coordinates(dtype, start, k):
    line = (start + 0.1 * np.arange(11)).astype(dtype)
    assert len(Graph.from_points(line, k, radius=0.1).edges) == 20
    assert len(Graph.from_points(line.astype(float), k, radius=0.1).edges) == 20
    assert len(Graph.from_points(line, k, radius=0.095).edges) == 0


def test_the_rounding_of_one_point_or_axis_links_no_others():
    points = np.float32([[1e6, 0], [1e6, 0.101], [0, 0], [0.101, 0]])
    assert len(Graph.from_points(points, radius=0.1).edges) == 0
    # Integers are exact, also beyond float32.
    assert len(Graph.from_points(2**24 + np.arange(5), radius=1).edges) == 8
    assert len(Graph.from_points(2**23 + np.arange(5), radius=0.99).edges) == 0


def test_any_attribute_names_serve_and_the_graphs_batch_together():
    def molecule(atoms, **bond):
        graph = networkx.Graph(label=atoms)
        named = {"label": 2, "atomic number": 6, "atomic_number": 7, 1: 8, "edges": 9}
        graph.add_nodes_from(
            (atom, {**named, "features": (0, 1)}) for atom in range(atoms)
        )
        networkx.add_path(graph, range(atoms), label=3, **bond)
        return Graph.from_networkx(graph)

    graphs = [molecule(0), molecule(1), molecule(2), molecule(2, weight=0.5)]
    [(batch,)] = GraphDataset(graphs)
    expected = {"node_label": 2, "node_atomic_number": 6, "atomic_number": 7}
    for name, value in {**expected, "node_1": 8, "node_edges": 9}.items():
        assert batch[name].tolist() == [value] * 5
    assert batch["label"].tolist() == [0, 1, 2, 2]
    assert batch["edge_label"].tolist() == [3] * 4
    assert batch["edge_weights"].tolist() == [1, 1, 0.5, 0.5]
    for (single,) in GraphDataset(graphs, batch_size=1):
        assert single.keys() == batch.keys() and single["nodes"].shape[1] == 2


def test_an_attribute_that_does_not_fit_its_argument_is_kept_as_data():
    graph = Graph.from_networkx(networkx.DiGraph([(0, 1, {"weight": [2, 3]})]))
    assert graph.edge_weights is None and graph.edge_data["weight"].tolist() == [[2, 3]]
