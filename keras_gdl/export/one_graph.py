"""A model of batches, as a function of one graph."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from keras_gdl.ops import tensors, tracing

_IDS, _SIZES = "graph_ids", "graph_sizes"
_NEVER_PER_NODE = (_IDS, _SIZES, "edges", "faces", "edge_weights", "pseudo", "queries")


def prefix_of(name: str) -> str | None:
    """For an input that tells graphs apart: "", or "a_" for the graph "a" of a pair."""
    for key in (_IDS, _SIZES):
        if f"_{name}".endswith(f"_{key}"):
            return name.removesuffix(key)
    return None


def made_from(name: str, nodes: Any) -> Any:
    """That input, for one graph with a node for each row of `nodes`."""
    count = tf.reshape(tf.cast(tensors.size_of(nodes), tf.int64), [1])
    made = count if name.endswith(_SIZES) else tf.zeros(count, tf.int64)
    return made if tf.is_tensor(nodes) else made.numpy()  # Keras takes no mixture.


def counting_inputs(signature: Any) -> dict[str, str]:
    """For each input that tells graphs apart, another that has a row for each node.

    It is one that the model reads anyway, if there is any, so the file takes no more.
    """
    specs = {spec.name: spec for spec in signature.inputs}
    sample = signature.sample if isinstance(signature.sample, Mapping) else {}
    flat = {"_".join(path): x for path, x in keras.tree.flatten_with_path(sample)}
    used, found = _used(signature), {}
    for name in specs:
        if (prefix := prefix_of(name)) is None:
            continue
        names = [prefix + "positions", prefix + "nodes"]
        if (ids := flat.get(prefix + _IDS)) is not None:
            # Another array may be per node, unless it may be per edge or graph too.
            others = [flat.get(prefix + key, ()) for key in ("edges", _SIZES)]
            if len(ids) not in map(len, others):
                names += [n for n, x in flat.items() if x.shape[:1] == ids.shape]
        names = [
            n
            for n in names
            if n in specs
            and n.startswith(prefix)
            and n.removeprefix(prefix) not in _NEVER_PER_NODE
            and not (n.endswith("nodes") and specs[n].shape.rank == 3)
        ]
        if not names:
            raise ValueError(
                f"With one_graph=True, `{name}` follows from the number of nodes, so "
                f"the model needs an input `{prefix}positions` or `{prefix}nodes` with "
                f"a row for each. Received: {list(specs)}."
            )
        found[name] = min(names, key=lambda each: each not in used)
    return found


def reached(outputs: Any) -> set[tf.Operation]:
    """The ops of a trace on which these tensors depend."""
    found, pending = set(), [tensor.op for tensor in outputs]
    while pending:
        op = pending.pop()
        if op not in found:
            found.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return found


def _used(signature: Any) -> set[str]:
    with tracing.exporting(tracing.as_placeholder):
        whole = tf.compat.v1.wrap_function(signature.call, signature.inputs)
    ops = reached(whole.outputs)
    pairs = zip(signature.inputs, whole.inputs, strict=False)
    return {spec.name for spec, tensor in pairs if tensor.op in ops}
