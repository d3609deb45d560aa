"""What must hold for whole models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests.networks import ON_BATCHES, weighted_graph
from tests.support import batch_of


def outputs_of(model, *graphs):
    outputs = model(batch_of(*graphs))
    return {name: np.asarray(output, float) for name, output in outputs.items()}


@pytest.mark.parametrize("name", ON_BATCHES)
def test_a_graphs_result_is_independent_of_its_batch(name):
    model, rng = ON_BATCHES[name](), np.random.default_rng(0)
    for _ in range(3):
        sizes = rng.permutation([(0, 0), (1, 2), (6, 0), (25, 60), (40, 300)])
        graphs = [weighted_graph(rng, *size) for size in sizes]
        graphs[0] = graphs[0].replace(positions=graphs[0].positions * 7 - 3)
        alone = [outputs_of(model, graph) for graph in graphs]
        for key, together in outputs_of(model, *graphs).items():
            assert_allclose(
                together, np.concatenate([a[key] for a in alone]), atol=1e-5
            )


@pytest.mark.parametrize("name", ["voxel_classifier", "nested_dense"])
@pytest.mark.parametrize("seed", range(3))
def test_permuting_the_nodes_permutes_the_output(name, seed):
    model, rng = ON_BATCHES[name](), np.random.default_rng(seed)
    graph = weighted_graph(rng, 30, 150)
    order, edge_order = rng.permutation(30), rng.permutation(150)
    permuted = gdl.Graph(
        np.argsort(order)[graph.edges[edge_order]],
        graph.nodes[order],
        graph.positions[order],
        graph.edge_weights[edge_order],
    )
    expected = outputs_of(model, graph)
    for key, actual in outputs_of(model, permuted).items():
        rows = order if key == "nodes_out" else slice(None)
        assert_allclose(actual, expected[key][rows], atol=1e-5)
