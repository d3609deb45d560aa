"""Graphs with known spectra, and dense references written from the definitions."""

import numpy as np

import keras_gdl as gdl


def undirected(links, weights=None, num_nodes=None):
    links = np.reshape(links, (-1, 2)).astype(int)
    return gdl.Graph(
        np.concatenate([links, links[:, ::-1]]),
        edge_weights=None if weights is None else np.tile(weights, 2),
        num_nodes=num_nodes,
    )


def path(count, weights=None):
    links = np.stack([np.arange(count - 1), np.arange(1, count)], 1)
    return undirected(links, weights, count)


def ring(count):
    return undirected(np.stack([np.arange(count), (np.arange(count) + 1) % count], 1))


def star(leaves):
    return undirected(np.stack([np.zeros(leaves), np.arange(1, leaves + 1)], 1))


def union(*graphs):
    starts = np.cumsum([0, *(graph.num_nodes for graph in graphs)])
    edges = [graph.edges + start for graph, start in zip(graphs, starts, strict=False)]
    return gdl.Graph(np.concatenate(edges), num_nodes=starts[-1])


def tangle(rng, count, links):
    """Weighted and undirected, with loops, duplicates and often isolated nodes."""
    ends = rng.integers(max(count, 1), size=(links, 2))
    return undirected(ends, rng.uniform(0.2, 2, links), count)


def dense_laplacian(graph, normalization=None):
    weights = np.zeros((graph.num_nodes, graph.num_nodes))
    for edge, (source, target) in enumerate(graph.edges):
        weights[target, source] += (
            1 if graph.edge_weights is None else graph.edge_weights[edge]
        )
    degrees = weights.sum(axis=1)
    if normalization is None:
        return np.diag(degrees) - weights
    scales = np.array([degree**-0.5 if degree else 0 for degree in degrees])
    return np.diag(degrees > 0) - scales[:, None] * weights * scales


def with_kernel(layer, kernel, *inputs):
    layer(*inputs)
    layer.kernel.assign(np.reshape(kernel, layer.kernel.shape))
    return layer
