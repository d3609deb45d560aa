"""The models and their feeds."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

import keras_gdl as gdl
from benchmarks import workloads
from examples.mnist_superpixels import build_model as superpixel_network

Case = tuple[keras.Model, dict[str, np.ndarray]]


def on_workload(name: str, is_stack: bool) -> Case:
    """One bare convolution, or a stack with root, bias and ReLU."""
    work = workloads.WORKLOADS[name]()
    feed = {"nodes": work.nodes, "edges": work.edges, "pseudo": work.pseudo}
    inputs = {
        key: keras.Input(
            (*[None] * (x.ndim - 2), x.shape[-1]), dtype=x.dtype.name, name=key
        )
        for key, x in feed.items()
    }
    x = inputs["nodes"]
    for _ in range(workloads.STACK_DEPTH if is_stack else 1):
        x = gdl.layers.SplineConv(
            work.kernel.shape[1 if is_stack else 2],
            *(work.kernel_size, work.degree, False, work.aggregation),
            use_root=is_stack,
            use_bias=is_stack,
            activation="relu" if is_stack else None,
        )(x, inputs["edges"], inputs["pseudo"])
    return keras.Model(inputs, x), feed


def six_layers(classes: int) -> Case:
    """That of examples/mesh_correspondence.py, where each vertex is a class."""
    dataset = gdl.GraphDataset([gdl.Graph.from_mesh(*workloads.body())])
    inputs = dataset.inputs()
    x, edges = inputs["nodes"], inputs["edges"]
    pseudo = gdl.layers.Cartesian()(inputs["positions"], edges)
    for filters in (32, 64, 64, 64, 64, 64):
        conv = gdl.layers.SplineConv(filters, 5, aggregation="sum", activation="elu")
        x = conv(x, edges, pseudo)
    x = keras.layers.Dense(classes)(keras.layers.Dense(256, activation="elu")(x))
    return keras.Model(inputs, x), dataset[0][0]


def u_net() -> Case:
    """That of docs/guides/mesh-segmentation.md."""

    def level(x: Any, positions: Any, graph: Any, depth: int) -> Any:
        edges, graph_ids = graph["edges"], graph["graph_ids"]
        pseudo = gdl.layers.Cartesian()(positions, edges, graph_ids)
        x = gdl.layers.SplineConv(16, 5, activation="elu")(x, edges, pseudo)
        if depth:
            clusters = gdl.layers.GraclusClusters(2)(x, edges, graph_ids=graph_ids)
            below = level(
                gdl.layers.ClusterPooling("max")(x, clusters),
                gdl.layers.ClusterPooling("mean")(positions, clusters),
                gdl.layers.CoarseGraph()(clusters, edges, graph_ids=graph_ids),
                depth - 1,
            )
            below = gdl.layers.ClusterUnpooling()(below, clusters)
            x = keras.layers.Concatenate()([x, below])
        return gdl.layers.SplineConv(16, 5, activation="elu")(x, edges, pseudo)

    points, faces = workloads.body()
    dataset = gdl.GraphDataset([gdl.Graph.from_mesh(points, faces, nodes=points)])
    inputs = dataset.inputs()
    x = level(inputs["nodes"], inputs["positions"], inputs, depth=2)
    return keras.Model(inputs, keras.layers.Dense(3, "softmax")(x)), dataset[0][0]


def superpixels() -> Case:
    """That of examples/mnist_superpixels.py, on one graph of the `small` workload."""
    rng = np.random.default_rng(0)
    graph = gdl.Graph.from_points(rng.random((75, 2)), 18, nodes=rng.random((75, 1)))
    dataset = gdl.GraphDataset([graph])
    return superpixel_network(dataset.inputs(), polar=False), dataset[0][0]


_LAYERS = ("mesh", "small", "cloud", "cora", "wide", "shared", "events", "cubic")
CASES: dict[str, Callable[[], Case]] = {
    **{name: functools.partial(on_workload, name, False) for name in _LAYERS},
    **{f"{x} stack": functools.partial(on_workload, x, True) for x in workloads.STACKS},
    "six layers, 6,890 classes": functools.partial(six_layers, 6890),
    "six layers, 8 classes": functools.partial(six_layers, 8),
    "U-Net": u_net,
    "superpixels": superpixels,
}


def build(name: str) -> Case:
    """With the same weights in every run."""
    (model, feed), rng = CASES[name](), np.random.default_rng(0)
    for weight in model.weights:
        limit = np.prod(weight.shape[:-1] or (100,)) ** -0.5
        weight.assign(rng.uniform(-limit, limit, weight.shape))
    return model, feed
