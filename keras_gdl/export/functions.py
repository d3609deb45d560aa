"""The functions of docs/onnx-functions.md: the name, inputs and attributes of each.

Each takes the arguments of its graph operation, with ONNX values in place of tensors.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from keras_gdl.export.forms.spline import convolution, plan
from keras_gdl.ops.geometry import coordinates, neighbours
from keras_gdl.ops.geometry.points import Points
from keras_gdl.ops.pooling import (
    coarse_graph,
    farthest_points,
    graclus,
    pooling,
    voxels,
)
from keras_gdl.ops.spectral import propagation
from keras_gdl.ops.spline.layout import Spline
from keras_gdl.ops.spline.problem import Problem

DOMAIN = "keras_gdl"
VERSION = 1
# How many names a library knows for each function.
MAX_BODIES = 64
# These take float64 too, with "F64" after their names.
WIDE = (
    *("NearestEdges", "NearestSources", "FarthestPointClusters", "EdgeCoordinates"),
    *("VoxelClusters", "ClusterPooling", "GraphPooling"),
)


class Node(NamedTuple):
    name: str
    inputs: list[Any]  # None where missing. Numbers become constants.
    attributes: dict[str, Any]


def spline_plan(
    edges: Any,
    pseudo: Any,
    counts: tuple[Any, Any],
    spline: Spline,
    aggregation: str,
    forms: Any,
) -> Node:
    return Node("SplinePlan", [edges, pseudo, *counts], _spline(spline, aggregation))


def spline_conv(problem: Problem, made: plan.Plan) -> Node:
    inputs = [problem.nodes, problem.edges, problem.pseudo, problem.num_targets]
    inputs += [problem.kernel, problem.roots, problem.root_kernel, problem.bias]
    attributes = _spline(problem.spline, problem.aggregation)
    attributes["activation"] = problem.activation
    return Node("SplineConv", [*inputs, *made], attributes)


def edge_coordinates(
    positions: Any, edges: Any, graph_ids: Any, options: coordinates.Options
) -> Node:
    is_fixed = not isinstance(options.scale, str)
    attributes = {
        "kind": options.kind,
        "scale": "fixed" if is_fixed else options.scale,
        "divisor": float(options.scale if is_fixed else 1),
        "flip": int(options.flip),
    }
    return Node("EdgeCoordinates", [positions, edges, graph_ids], attributes)


def degree_coordinates(count: Any, edges: Any, ids: Any, of: str, dtype: Any) -> Node:
    return Node("DegreeCoordinates", [count, edges, ids], {"of": of})


def graclus_clusters(
    count: Any, edges: Any, weights: Any, ids: Any, levels: int
) -> Node:
    return Node("GraclusClusters", [count, edges, weights, ids], {"levels": levels})


def voxel_clusters(positions: Any, graph_ids: Any, size: Any, origin: Any) -> Node:
    size, origin = (x and np.array(x, np.float64) for x in (size, origin))
    inputs = [positions, size, origin, graph_ids]
    return Node("VoxelClusters", inputs, {"follows_rounding": 1})


def nearest_edges(points: Points, k: int, radius: float | None) -> Node:
    attributes = {"k": k, **neighbours.radius_attributes(radius)}
    return Node("NearestEdges", list(points), attributes)


def nearest_sources(points: Points, k: int) -> Node:
    return Node("NearestSources", list(points), {"k": k})


def farthest_point_clusters(
    positions: Any, graph_ids: Any, numerator: int, denominator: int
) -> Node:
    attributes = {"numerator": numerator, "denominator": denominator}
    return Node("FarthestPointClusters", [positions, graph_ids], attributes)


def cluster_pooling(x: Any, clusters: Any, aggregation: str, count: Any) -> Node:
    return Node("ClusterPooling", [x, clusters], {"aggregation": aggregation})


def graph_pooling(x: Any, graph_sizes: Any, aggregation: str) -> Node:
    return Node("GraphPooling", [x, graph_sizes], {"aggregation": aggregation})


def _without_attributes(name: str) -> Callable[..., Node]:
    return lambda *inputs: Node(name, list(inputs), {})


def _spline(spline: Spline, aggregation: str) -> dict[str, Any]:
    return {
        "kernel_size": list(spline.kernel_size),
        "degree": spline.degree,
        "closed": list(map(int, spline.closed)),
        "aggregation": aggregation,
    }


NODES: dict[Callable[..., Any], Any] = {
    inspect.unwrap(function): node  # type: ignore[arg-type]
    for function, node in [
        (plan.make, spline_plan),
        (convolution.convolve, spline_conv),
        (coordinates.edge_coordinates, edge_coordinates),
        (coordinates.degree, degree_coordinates),
        (graclus.clusters, graclus_clusters),
        (voxels.clusters, voxel_clusters),
        (neighbours.nearest_edges, nearest_edges),
        (neighbours.nearest_sources, nearest_sources),
        (farthest_points.clusters, farthest_point_clusters),
        (coarse_graph.coarse_edges, _without_attributes("CoarseEdges")),
        (coarse_graph.coarse_graph_ids, _without_attributes("CoarseGraphIds")),
        (coarse_graph.coarse_graph_sizes, _without_attributes("CoarseGraphSizes")),
        (pooling.pool_clusters, cluster_pooling),
        (pooling.pool_graphs, graph_pooling),
        (propagation.propagate, _without_attributes("Propagate")),
    ]
}
