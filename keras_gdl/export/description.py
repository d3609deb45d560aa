"""What a file says about itself: the names of its values and axes, and its metadata."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import onnx_ir as ir
from onnx_ir.passes import common as passes

from keras_gdl.export import functions
from keras_gdl.export.signature import Signature
from keras_gdl.version import VERSION

# What the rows of a batch's usual arrays are.
_ROWS = {
    **dict.fromkeys(["nodes", "positions", "graph_ids"], "nodes"),
    **dict.fromkeys(["edges", "edge_weights", "pseudo"], "edges"),
    "graph_sizes": "graphs",
}
_EDGES = "Rows of (source, target), counted from 0 over the whole batch."


def describe(model: ir.Model, signature: Signature, outputs: Sequence[str]) -> None:
    """Also drops the inputs that reach no output."""
    graph = model.graph
    inputs = zip(list(graph.inputs), signature.inputs, _axes(signature), strict=True)
    for value, spec, axes in inputs:
        value.name, value.shape = spec.name, ir.Shape(axes)
        if not value.uses():
            graph.inputs.remove(value)
    for value, name in zip(graph.outputs, outputs, strict=True):
        value.name = name
    listed = [value.name for value in (*graph.inputs, *graph.outputs)]
    if len(set(listed)) < len(listed):
        raise ValueError(
            f"In ONNX, each input and output needs its own name. Received: {listed}."
        )
    passes.NameFixPass()(model)

    graph.name, graph.doc_string = signature.model.name, None
    model.producer_name, model.producer_version = "keras-gdl", VERSION
    model.metadata_props["keras_gdl.version"] = VERSION
    model.metadata_props["keras_gdl.edges"] = _EDGES
    if functions.DOMAIN in model.opset_imports:
        model.ir_version = 9


def _axes(signature: Signature) -> list[list[int | str]]:
    """Each input's sizes. Those that vary have names, which equal ones share."""
    batch = signature.sample if signature.is_batch_of_graphs else {}
    shapes = []
    sizes: dict[str, Any] = {}
    for spec in signature.inputs:
        shape = [
            f"{spec.name}_{axis}" if size is None else size
            for axis, size in enumerate(spec.shape)
        ]
        # In `[B, N, C]`, the signals come before the nodes.
        axis = int(spec.shape.rank == 3 and spec.name.endswith("nodes"))
        rows = _rows_of(spec.name, batch)
        if rows and shape and spec.shape[axis] is None:
            seen = signature.feed and signature.feed[spec.name].shape[axis]
            if sizes.setdefault(rows, seen) == seen:
                shape[axis] = rows
        shapes.append(shape)
    return shapes


def _rows_of(name: str, batch: Mapping[str, Any]) -> str | None:
    """Such as "nodes", or "a_nodes" for the graph "a" of a pair."""
    for key, rows in _ROWS.items():
        if f"_{name}".endswith(f"_{key}"):
            return name.removesuffix(key) + rows
    # A dataset's other arrays have a row for each node, edge or graph too.
    flat = {"_".join(path): x for path, x in keras.tree.flatten_with_path(batch)}
    prefix = next((f"{key}_" for key in batch if name.startswith(f"{key}_")), "")
    prefix = prefix if f"{prefix}edges" in flat else ""
    if name in flat:
        keys = ("graph_ids", "edges", "graph_sizes")
        fitting = [x for x in keys if len(flat[prefix + x]) == len(flat[name])]
        if len(fitting) == 1:
            return prefix + _ROWS[fitting[0]]
    return None
