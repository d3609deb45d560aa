"""Models of one node each, for the onnxruntime library. Imports no TensorFlow."""

from typing import NamedTuple

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

F32, I64 = TensorProto.FLOAT, TensorProto.INT64


class Case(NamedTuple):
    name: str
    # In the function's order. None is left out.
    inputs: dict
    attributes: dict
    results: tuple = (F32,)

    def nodes(self):
        inputs = [name if a is not None else "" for name, a in self.inputs.items()]
        results = [f"result_{index}" for index in range(len(self.results))]
        if self.name != "SplineConv":
            return [make_node(self.name, inputs, results, self.attributes)]
        plan = [f"plan_{index}" for index in range(10)]
        geometry = ["edges", "pseudo", "num_sources", "num_targets"]
        spline = {k: v for k, v in self.attributes.items() if k != "activation"}
        spline["depthwise"] = int(self.inputs["kernel"].ndim == 2)
        inputs = [*inputs[:8], *plan, *inputs[9:]]
        return [
            make_node("SplinePlan", geometry, plan, spline),
            make_node(self.name, inputs, results, self.attributes),
        ]

    def feed(self):
        return {name: a for name, a in self.inputs.items() if a is not None}


def make_node(name, inputs, results, attributes):
    return helper.make_node(name, inputs, results, domain="keras_gdl", **attributes)


def cases(seed, count=30):
    """A sound call of each kernel, on a batch of two graphs and an empty one."""
    rng = np.random.default_rng(seed)

    def floats(*shape):
        return rng.uniform(size=shape).astype("float32")

    def sometimes(array):
        return array if rng.integers(3) else None

    half = count // 2
    ids, sizes = np.repeat([0, 2], half), np.array([half, 0, half])
    edges = rng.integers(half, size=(4 * count, 2))
    edges += half * rng.integers(2, size=(4 * count, 1))
    clusters, weights = np.arange(count) // 3, floats(len(edges))
    x = floats(*[(), (2,)][seed % 2], count, [3, 70][seed // 2 % 2])
    kind, axes = [("cartesian", 4), ("distance", 1), ("polar", 2), ("spherical", 3)][
        seed % 4
    ]
    pooling = {"aggregation": ["max", "mean", "sum"][seed % 3]}
    scale = ["graph", "node", "fixed"][seed % 3]
    nodes = floats(1 + seed % 2, count, [3, 70, 1, 16][seed % 4])
    channels, filters = nodes.shape[2], [5, 2, 33][seed % 3]
    has_root = seed % 5 != 1
    convolution = {
        "nodes": nodes,
        "edges": edges,
        "pseudo": floats(len(edges), 2),
        "num_targets": np.array(count),
        "kernel": floats(12, channels, filters) - 0.5,
        "roots": nodes if has_root else None,
        "root_kernel": floats(channels, filters) - 0.5 if has_root else None,
        "bias": sometimes(floats(filters)),
        "num_sources": np.array(count),
    }
    depthwise = {**convolution, "kernel": floats(12, channels) - 0.5}
    if seed % 3:
        depthwise["pointwise_kernel"] = floats(channels, filters) - 0.5
    else:
        depthwise |= {"roots": nodes, "root_kernel": floats(channels), "bias": None}
    spline = {"kernel_size": [4, 3], "degree": 1 + seed // 3, "closed": [0, 1]}
    activation = ["linear", "relu", "elu"][seed // 2 % 3]
    points = {"positions": floats(count, 2 + seed % 2), "graph_ids": sometimes(ids)}
    others = {"targets": floats(count, 2 + seed % 2), "target_ids": points["graph_ids"]}
    table = rng.integers(count + 1, size=(count, 3))
    return [
        Case(
            "SplineConv", convolution, {**spline, **pooling, "activation": activation}
        ),
        Case(
            "EdgeCoordinates",
            {
                "positions": floats(count, axes),
                "edges": edges,
                "graph_ids": sometimes(ids),
            },
            {"kind": kind, "scale": scale, "divisor": 1.5, "flip": seed % 2},
        ),
        Case(
            "GraclusClusters",
            {
                "num_nodes": np.array(count),
                "edges": edges,
                "edge_weights": sometimes(weights),
                "graph_ids": sometimes(ids),
            },
            {"levels": 2},
            (I64,),
        ),
        Case(
            "VoxelClusters",
            {
                "positions": floats(count, 2),
                "size": np.array([0.3, 1e-5]),
                "origin": sometimes(np.ones(2)),
                "graph_ids": sometimes(ids),
            },
            {},
            (I64,),
        ),
        Case(
            "CoarseEdges",
            {"clusters": clusters, "edges": edges, "edge_weights": sometimes(weights)},
            {},
            (I64, F32),
        ),
        Case(
            "NearestEdges",
            points | (others if seed % 2 else {}),
            {"k": 4, "squared_radius": [np.inf, 0.1][seed // 2 % 2]},
            (I64,),
        ),
        Case("NearestSources", points | others, {"k": 3}, (I64,)),
        Case(
            "FarthestPointClusters", points, {"numerator": 1, "denominator": 3}, (I64,)
        ),
        Case("CoarseGraphIds", {"clusters": clusters, "graph_ids": ids}, {}, (I64,)),
        Case(
            "CoarseGraphSizes", {"clusters": clusters, "graph_sizes": sizes}, {}, (I64,)
        ),
        Case("ClusterPooling", {"x": x, "clusters": clusters}, pooling),
        Case("GraphPooling_63", {"x": x, "graph_sizes": sizes}, pooling),
        Case(
            "Propagate",
            {
                "x": floats(count, 2, 23),
                "sources": edges[:, 0],
                "targets": edges[:, 1],
                "weights": weights,
            },
            {},
        ),
        Case(
            "InterpolationWeights",
            {
                "positions": points["positions"],
                "targets": others["targets"],
                "table": table,
            },
            {},
        ),
        Case("Blend", {"x": x, "table": table, "weights": floats(count, 3)}, {}),
        Case(
            "DiskClusters",
            {
                "positions": points["positions"],
                "edges": edges,
                "graph_ids": points["graph_ids"],
                "priorities": sometimes(clusters),
            },
            {"radius": 0.5},
            (I64, I64, I64),
        ),
        Case("SplineConv", depthwise, {**spline, **pooling, "activation": activation}),
    ]


def make_model(case, constants=()):
    """The inputs have no declared shapes, so every feed reaches the kernel."""
    feed = case.feed()
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(a.dtype), None
        )
        for name, a in feed.items()
        if name not in constants
    ]
    results = [
        helper.make_tensor_value_info(f"result_{index}", dtype, None)
        for index, dtype in enumerate(case.results)
    ]
    stored = [numpy_helper.from_array(feed[n], n) for n in constants if n in feed]
    graph = helper.make_graph(case.nodes(), case.name, inputs, results, stored)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("keras_gdl", 1)]
    model = helper.make_model(graph, ir_version=9, opset_imports=opsets)
    return model.SerializeToString()


def open_session(case, library, threads=2, constants=()):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # An arena would hide a write past an array's end.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(
        make_model(case, constants),
        options,
        ["CPUExecutionProvider"],
        enable_fallback=0,
    )


def run(session, feed):
    return session.run(None, {i.name: feed[i.name] for i in session.get_inputs()})
