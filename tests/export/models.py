"""The models on batches of graphs, with some for the layers that the others lack."""

import keras
from numpy.testing import assert_allclose

from keras_gdl import layers
from tests import networks


def assert_agree(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(actual[name], value, 1e-4, 1e-4, strict=True, err_msg=name)


def chebyshev():
    graph = networks.graph_inputs()
    edges = graph["edges"]
    # One layer widens and one narrows, which are two forms of the recurrence.
    x = layers.ChebyshevConv(4, 3, activation="tanh")(
        graph["nodes"], edges, graph["edge_weights"]
    )
    x = layers.ChebyshevConv(2, 3)(x, edges)
    degrees = layers.DegreeCoordinates(of="target")(x, edges, graph["graph_ids"])
    return keras.Model(graph, {"nodes_out": x, "edges_out": degrees})


def point_levels():
    """With an output that reads `edges`, like all the others."""
    model = networks.point_levels()
    lengths = layers.Distance()(model.input["positions"], model.input["edges"])
    disks = layers.DiskClusters(1.5)(
        *networks.geometry(model.input, model.input["positions"])
    )
    outputs = {"edges_out": lengths, "clusters_out": disks["clusters"]}
    return keras.Model(model.input, {**model.output, **outputs})


ON_BATCHES = {
    **networks.ON_BATCHES,
    "chebyshev": chebyshev,
    "point_levels": point_levels,
}
