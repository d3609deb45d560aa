import copy
import dataclasses
import pickle

import numpy as np
import pytest

from keras_gdl import Graph


def test_a_graph_without_features_has_ones():
    assert Graph([[0, 2]]).nodes.tolist() == [[1], [1], [1]]
    assert Graph([], num_nodes=2).edges.shape == (0, 2)
    assert Graph([]).num_nodes == 0


def test_nothing_can_change_a_graph():
    nodes = np.zeros((2, 1), "float32")
    graph = Graph([[0, 1]], nodes, node_data={"mass": [1, 2]})
    nodes += 1
    assert not graph.nodes.any()
    with pytest.raises(ValueError, match="read-only"):
        graph.node_data["mass"][0] = 5
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.num_nodes = 3
    with pytest.raises(TypeError):
        graph.node_data["other"] = nodes


def test_replace_validates_and_shares_the_rest():
    graph = Graph([[0, 1]], positions=np.zeros((3, 2)))
    moved = graph.replace(positions=np.ones((4, 2)))
    assert moved.edges is graph.edges and moved.nodes.shape == (4, 1)
    assert Graph([[0, 5]]).replace(edges=[]).num_nodes == 6
    with pytest.raises(ValueError, match="Edge 0 has node 1"):
        graph.replace(positions=np.ones((1, 2)))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_graph_can_be_copied(duplicate):
    graph = duplicate(Graph([[0, 1]], num_nodes=4, graph_data={"heat": 2.5}))
    assert (graph.num_nodes, graph.graph_data["heat"]) == (4, 2.5)


def test_a_mesh_has_each_side_once_in_each_direction():
    graph = Graph.from_mesh(
        np.zeros((6, 3)), [[0, 1, 2, 3], [3, 2, 4, 4]], nodes=np.eye(6)
    )
    sides = {(0, 1), (1, 2), (2, 3), (0, 3), (2, 4), (3, 4)}
    assert sorted(map(tuple, graph.edges)) == sorted(sides | {(b, a) for a, b in sides})
    assert graph.num_nodes == 6 and graph.faces.shape == (2, 4)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"edges": [[0, 1, 1], [1, 0, 1]]}, "transpose"),
        ({"edges": [[0.0, 1.0]]}, "must hold integers"),
        ({"edges": [[0, 1], [-1, 0]]}, r"Edge 1 has node -1.*\[0, 2\)"),
        ({"edges": [[0, 1], [1]]}, "rectangular"),
        ({"edges": [[0, 2**40]]}, "`num_nodes` must be an integer from 0 to"),
        ({"num_nodes": 1}, r"Edge 0 has node 1.*\[0, 1\)"),
        ({"nodes": [1, 2], "positions": [1, 2, 3]}, r"`positions`.*2 nodes.*\(3, 1\)"),
        ({"nodes": ["a", "b"]}, "real numbers"),
        ({"positions": [0, np.nan]}, "finite.*row 1"),
        ({"edge_weights": [1, 2]}, r"`edge_weights`.*1 edges"),
        ({"faces": [[0, 1, 2]]}, "Face 0 has node 2"),
        ({"node_data": {"edges": [1, 2]}}, "become input names"),
        ({"node_data": {"a": [1, 2]}, "graph_data": {"a": 1}}, "become input names"),
    ],
)
def test_bad_input_is_explained(fields, message):
    with pytest.raises(ValueError, match=message):
        Graph(**{"edges": [[0, 1]], **fields})


@pytest.mark.parametrize("seed", range(12))
def test_a_subgraph_keeps_all_that_lies_among_its_nodes(seed):
    rng = np.random.default_rng(seed)
    edges, faces = rng.integers(9, size=(30, 2)), rng.integers(9, size=(20, 3))
    graph = Graph(
        edges,
        nodes=np.arange(9) if seed % 3 else None,
        positions=np.arange(9),
        edge_weights=np.arange(30),
        pseudo=np.arange(30),
        faces=faces,
        node_data={"old": np.arange(9)},
        edge_data={"link": np.arange(30)},
        graph_data={"heat": 3},
    )
    chosen = rng.permutation(9)[:seed]
    chosen = np.sort(chosen) if seed % 2 else chosen
    part = graph.subgraph(np.isin(range(9), chosen) if seed % 2 else chosen.tolist())
    links = [n for n, edge in enumerate(edges) if set(edge) <= set(chosen)]
    for rows in (part.node_data["old"], part.positions[:, 0]):
        assert rows.tolist() == chosen.tolist()
    for rows in (part.edge_data["link"], part.edge_weights, part.pseudo[:, 0]):
        assert rows.tolist() == links
    assert part.nodes.tolist() == graph.nodes[chosen].tolist()
    assert chosen[part.edges].tolist() == edges[links].tolist()
    kept = [face for face in faces.tolist() if set(face) <= set(chosen)]
    assert chosen[part.faces].tolist() == kept and part.graph_data["heat"] == 3


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([0, 1, 1], "Received: 1 more than once"),
        ([0, -1], r"entry 1 has node -1.*\[0, 3\)"),
        ([3], "entry 0 has node 3"),
        ([0.5], "must hold integers"),
        ([True, False], "each of the 3 nodes"),
        (1, "a list of indices"),
    ],
)
def test_a_bad_choice_of_nodes_is_explained(nodes, message):
    with pytest.raises(ValueError, match=message):
        Graph([[0, 2]]).subgraph(nodes)
