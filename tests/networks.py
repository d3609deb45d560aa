"""Small models that between them use every layer and option on batches of graphs."""

import keras
import numpy as np

import keras_gdl as gdl
from keras_gdl import layers
from tests.support import random_graph
from tests.surfaces import lump


def weighted_graph(rng, num_nodes, num_edges):
    weights = rng.uniform(0.1, 1, num_edges).astype("float32")
    return random_graph(rng, num_nodes, num_edges, edge_weights=weights)


def graph_inputs():
    return gdl.GraphDataset(weighted_graph(np.random.default_rng(0), 2, 1)).inputs()


def conv(filters=4, kernel_size=3, **options):
    return layers.SplineConv(
        filters, kernel_size, activation="tanh", kernel_initializer="normal", **options
    )


def geometry(graph, positions):
    return positions, graph["edges"], graph["graph_ids"]


def coarsened(clusters, graph):
    names = ("edges", "edge_weights", "graph_ids", "graph_sizes")
    return layers.CoarseGraph()(clusters, *(graph[name] for name in names))


def u_net():
    fine = graph_inputs()
    pseudo = layers.Cartesian()(*geometry(fine, fine["positions"]))
    skip = conv()(fine["nodes"], fine["edges"], pseudo)
    clusters = layers.GraclusClusters(levels=2)(
        skip, fine["edges"], fine["edge_weights"], fine["graph_ids"]
    )
    coarse = coarsened(clusters, fine)
    centres = layers.ClusterPooling("mean")(fine["positions"], clusters)
    x = conv(aggregation="max")(
        layers.ClusterPooling()(skip, clusters),
        coarse["edges"],
        layers.Cartesian("node")(*geometry(coarse, centres)),
    )
    x = keras.layers.Concatenate()([skip, layers.ClusterUnpooling()(x, clusters)])
    return keras.Model(fine, {"nodes_out": conv(2)(x, fine["edges"], pseudo)})


def separable():
    graph = graph_inputs()
    edges, pseudo = (
        graph["edges"],
        layers.Cartesian()(*geometry(graph, graph["positions"])),
    )
    x = layers.SeparableSplineConv(6, 3, activation="elu")(
        graph["nodes"], edges, pseudo
    )
    x = layers.DepthwiseSplineConv(3, activation="tanh")(x, edges, pseudo)
    x = layers.BatchNormalization(activation="relu")(conv()(x, edges, pseudo))
    x = layers.SeparableSplineConv(2, 3, 2, True, "max")(x, edges, pseudo)
    return keras.Model(graph, {"nodes_out": x})


def voxel_classifier():
    fine = graph_inputs()
    pseudo = layers.Spherical(flip=True)(*geometry(fine, fine["positions"]))
    x = conv(degree=2, closed=[False, True, False])(
        fine["nodes"], fine["edges"], pseudo
    )
    clusters = layers.VoxelClusters([1, 2, 0.7])(fine["positions"], fine["graph_ids"])
    coarse = coarsened(clusters, fine)
    centres = layers.ClusterPooling("mean")(fine["positions"], clusters)
    x = conv()(
        layers.ClusterPooling("mean")(x, clusters),
        coarse["edges"],
        layers.Distance()(*geometry(coarse, centres)),
    )
    pooled = [
        layers.GlobalGraphPooling(aggregation)(x, coarse["graph_sizes"])
        for aggregation in ("mean", "sum", "max")
    ]
    return keras.Model(fine, {"graphs_out": keras.layers.Concatenate()(pooled)})


def nested_dense():
    inner = graph_inputs()
    edges, graph_ids = inner["edges"], inner["graph_ids"]
    polar = layers.Polar(scale=4.0)(inner["positions"][:, :2], edges, graph_ids)
    x = conv(closed=[False, True])(inner["nodes"], edges, polar)
    x = conv(1, 2)(x, edges, layers.DegreeCoordinates()(x, edges, graph_ids))
    encoder = keras.Model(inner, x)

    outer = graph_inputs()
    x, sizes = encoder(outer), outer["graph_sizes"]
    slots = keras.ops.cast(outer["positions"][:, 0] > 0, "int64")
    dense, mask = layers.ToDense(3)(x, sizes, slots)
    return keras.Model(outer, {"nodes_out": x, "dense_out": dense, "mask_out": mask})


def point_levels():
    graph = graph_inputs()
    fine, ids = graph["positions"], graph["graph_ids"]
    clusters = layers.FarthestPointClusters(0.3)(fine, ids)
    # Unlike a mean, a maximum is the same in every runtime, and so are its neighbours.
    coarse = layers.ClusterPooling("max")(fine, clusters)
    coarse_ids = layers.CoarseGraph()(clusters, graph["edges"], graph_ids=ids)[
        "graph_ids"
    ]
    down = layers.NearestEdges(5, radius=2.0)(fine, ids, coarse, coarse_ids)
    pseudo = layers.Cartesian()(fine, down, ids, coarse, coarse_ids)
    x = layers.GraphNormalization()(graph["nodes"], graph["graph_sizes"])
    x = conv()(x, down, pseudo, targets=coarse)
    x = layers.Interpolation()(x, coarse, fine, coarse_ids, ids)
    return keras.Model(graph, {"nodes_out": x})


def mesh_sides():
    positions = keras.Input((3,), name="positions")
    faces = keras.Input((3,), dtype="int64", name="faces")
    edges = layers.MeshEdges()(faces)
    x = conv()(positions, edges, layers.Cartesian()(positions, edges))
    return keras.Model({"positions": positions, "faces": faces}, x)


def point_pairs():
    """The nodes' features serve as their normals."""
    graph = graph_inputs()
    x, edges = graph["nodes"], graph["edges"]
    pseudo = layers.PointPair()(graph["positions"], x, edges, graph["graph_ids"])
    return keras.Model(graph, {"nodes_out": conv(2, 2)(x, edges, pseudo)})


def spline_u_net():
    mesh = gdl.GraphDataset(lump(1).replace(nodes=lump(1).positions), faces=True)
    return gdl.models.SplineUNet(mesh, 3, "nodes", True, widths=[4, 4], depth=1)


def fixed_grid():
    """Takes `[B, 12, 2]` signals."""
    graph = gdl.Graph.from_grid((3, 4), sigma=1.0)
    _, clusters = gdl.coarsen(graph, "graclus")
    signals = keras.Input((12, 2), name="signals")
    grid = layers.FixedGraph(graph)(signals)
    pseudo = layers.Cartesian()(grid["positions"], grid["edges"])
    x = conv(aggregation="sum")(signals, grid["edges"], pseudo)
    x = layers.ClusterPooling(clusters=clusters)(x)
    x = layers.ClusterUnpooling(clusters=clusters)(x)
    x = layers.LocallyConnected(3, graph)(x)
    basis = layers.FixedSpectrum(gdl.spectrum(graph))(x)
    x = layers.SpectralConv(3)(x, basis)
    return keras.Model(signals, layers.SpectralConv(2, 4, over="eigenvalue")(x, basis))


def fixed_surface():
    """Takes `[B, 12, 2]` signals."""
    signals = keras.Input((12, 2), name="signals")
    basis = layers.FixedSpectrum(gdl.surface_spectrum(lump(0), 4))(signals)
    x = layers.HeatDiffusion()(signals, basis)
    return keras.Model(signals, layers.SpectralConv(2, 3)(x, basis))


def own_spectra():
    """For symmetric graphs, and not for ONNX."""
    inputs = graph_inputs()
    x, sizes = inputs["nodes"], inputs["graph_sizes"]
    basis = layers.LaplacianSpectrum()(
        x, inputs["edges"], inputs["edge_weights"], sizes
    )
    x = layers.HeatDiffusion()(x, basis, sizes)
    return keras.Model(inputs, layers.SpectralConv(2, 4, "eigenvalue")(x, basis, sizes))


ON_BATCHES = {
    model.__name__: model
    for model in (u_net, separable, voxel_classifier, nested_dense)
}
