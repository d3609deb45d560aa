"""Turns a user's inputs into tensors, and checks them."""

import contextvars
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_edge_layout, check_index_type
from keras_gdl.ops import placement, tracing
from keras_gdl.ops.placeholders import onnx_node

Size: TypeAlias = int | tf.Tensor

# Of nodes, graphs or clusters. Two such numbers then fit into one int64 key.
MAX_COUNT = 2**31
# How far a number that sizes an array may exceed the data that comes with it.
MAX_UNUSED = 2**20


class _Check(NamedTuple):
    condition: tf.Tensor
    message: str
    describe: Callable[[], Sequence[Size]]


_PENDING: contextvars.ContextVar[list[_Check] | None] = contextvars.ContextVar(
    "keras_gdl_pending_checks", default=None
)


def in_one_wait(
    function: Callable[tracing.Arguments, Any],
) -> Callable[tracing.Arguments, Any]:
    """Marks a function that only checks. A step waits for its GPU once for all of it.

    Its results are then guarded, but nothing inside it is.
    """

    @functools.wraps(function)
    def merged(*args: Any, **kwargs: Any) -> Any:
        is_inner = _PENDING.get() is not None
        if is_inner or tf.executing_eagerly() or not placement.has_gpu():
            return function(*args, **kwargs)
        checks: list[_Check] = []
        token = _PENDING.set(checks)
        try:
            results = function(*args, **kwargs)
        finally:
            _PENDING.reset(token)
        free = [x for x in checks if placement.is_on_host(x.condition)]
        costly = [x for x in checks if not placement.is_on_host(x.condition)]
        with placement.on_host():
            passed = [_require_all(free)] if free else []
        passed += [_require_all(costly)] if costly else []
        with tf.control_dependencies(passed):
            return tf.nest.map_structure(
                lambda x: x if x is None else tf.identity(x), results
            )

    return merged


def _require_all(checks: Sequence[_Check]) -> tf.Tensor:
    holds = functools.reduce(tf.logical_and, [x.condition for x in checks])

    def fail() -> tf.Tensor:
        return [require(x.condition, holds, x.message, x.describe) for x in checks][-1]

    return tf.cond(holds, lambda: holds, fail)


def at_least_float32(dtype: Any) -> tf.DType:
    """The type in which sums and geometry are computed."""
    return tf.float64 if tf.as_dtype(dtype) == tf.float64 else tf.float32


def as_floats(values: Any, dtype: Any) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(values, dtype_hint=dtype), dtype)


def as_positions(
    positions: Any, dtype: tf.DType, columns: int | None, name: str = "positions"
) -> tf.Tensor:
    """`positions` in `dtype`, or in float64 if they are, as they may be far from 0."""
    positions = tf.convert_to_tensor(positions, dtype_hint=dtype)
    if positions.shape.rank != 2 or columns not in (None, positions.shape[1]):
        raise ValueError(
            f"`{name}` must have shape [num_nodes, {columns or 'dimensions'}]. "
            f"Received: shape {positions.shape}."
        )
    return positions if positions.dtype == tf.float64 else tf.cast(positions, dtype)


def as_edges(edges: Any) -> tf.Tensor:
    """`edges` as int64, with its layout checked but not its range."""
    edges = tf.convert_to_tensor(edges)
    if edges.shape.rank is not None:
        check_edge_layout(tuple(edges.shape), edges.dtype.name)
    return tf.ensure_shape(tf.cast(edges, tf.int64), [None, 2])


def as_indices(name: str, indices: Any) -> tf.Tensor:
    indices = tf.convert_to_tensor(indices)
    check_index_type(name, indices.dtype.name)
    check_rank(name, indices.shape, {1: "[n]"})
    return tf.cast(indices, tf.int64)


def as_node_indices(name: str, indices: Any, num_nodes: Size) -> tf.Tensor | None:
    """An optional index for each node, with the checks that need no values."""
    if indices is None:
        return None
    indices = as_indices(name, indices)
    check_known_rows(name, indices, num_nodes, "node")
    return indices


@in_one_wait
def as_graph_ids(graph_ids: Any, num_nodes: Size, name: str = "graph_ids") -> tf.Tensor:
    graph_ids = as_indices(name, graph_ids)
    graph_ids = check_rows(name, graph_ids, num_nodes, "node")
    return check_range(name, graph_ids, most_graphs(num_nodes))


def most_graphs(num_nodes: Size) -> Size:
    """Arrays have a row for each graph, and graphs without nodes are few."""
    with placement.on_host():
        return num_nodes + MAX_UNUSED


def is_sorted(values: tf.Tensor) -> tf.Tensor:
    return ~tf.reduce_any(values[1:] < values[:-1])


def size_of(tensor: tf.Tensor, axis: int = 0) -> Size:
    """One dimension: an int where it is static, else an int64 tensor."""
    static = tensor.shape[axis]
    if static is not None:
        return static
    shape = tf.shape(tensor, tf.int64)
    with placement.on_host():
        return shape[axis % tensor.shape.rank]


def check_rank(name: str, shape: Sequence[int | None], layouts: dict[int, str]) -> None:
    if tf.TensorShape(shape).rank not in layouts:
        raise ValueError(
            f"`{name}` must have shape {' or '.join(layouts.values())}. "
            f"Received: shape {tf.TensorShape(shape)}."
        )


def check_nodes(name: str, shape: Sequence[int | None]) -> None:
    layouts = {2: "[num_nodes, channels]", 3: "[signals, num_nodes, channels]"}
    check_rank(name, shape, layouts)


def count_nodes(nodes: Any) -> Size:
    nodes = tf.convert_to_tensor(nodes)
    check_nodes("nodes", nodes.shape)
    return size_of(nodes, -2)


def check_known_rows(name: str, tensor: tf.Tensor, count: Size, per: str) -> None:
    """`check_rows`, where both numbers are known while tracing."""
    if isinstance(size_of(tensor), int) and isinstance(count, int):
        check_rows(name, tensor, count, per)


def check_rows(
    name: str,
    tensor: tf.Tensor,
    count: Size,
    per: str,
    guarded: tf.Tensor | None = None,
) -> tf.Tensor:
    """`tensor` must have `count` rows, one for each `per`. Returns it, or `guarded`."""
    guarded = tensor if guarded is None else guarded
    rows = size_of(tensor)
    message = f"`{name}` must have one row for each {per}. Received: "
    if isinstance(rows, int) and isinstance(count, int):
        if rows != count:
            raise ValueError(f"{message}shape {tensor.shape} for {count} {per}s.")
        return guarded
    with placement.on_host():
        is_equal = tf.equal(tf.cast(rows, tf.int64), count)
    return require(
        is_equal,
        guarded,
        f"{message}{{}} rows for {{}} {per}s.",
        lambda: (rows, count),
    )


@in_one_wait
def check_edges(
    edges: tf.Tensor, sources: Size, targets: Size, guarded: tf.Tensor | None = None
) -> tf.Tensor:
    """Both ends must be nodes, as in the native op. Returns `edges`, or `guarded`."""
    checked = edges if guarded is None else guarded
    with placement.beside(edges) as near:
        for column, end, count in zip(
            placement.columns(near),
            ("source", "target"),
            (sources, targets),
            strict=True,
        ):
            message = f"Edge {{}} has {end} {{}}, outside the valid range [0, {{}})."
            checked = _require_range(column, count, checked, message)
    return checked


def check_weights_shape(weights: tf.Tensor | None, edges: tf.Tensor) -> None:
    if weights is not None:
        check_rank("edge_weights", weights.shape, {1: "[num_edges]"})
        check_known_rows("edge_weights", weights, size_of(edges), "edge")


@in_one_wait
def check_edge_weights(weights: tf.Tensor, num_edges: Size) -> tf.Tensor:
    """Returns `weights`, which must be one similarity for each edge."""
    check_rank("edge_weights", weights.shape, {1: "[num_edges]"})
    weights = check_rows("edge_weights", weights, num_edges, "edge")
    is_bad = ~((weights >= 0) & (weights < math.inf))

    def describe() -> Sequence[tf.Tensor]:
        edge = tf.where(is_bad)[0, 0]
        return weights[edge], edge

    message = "`edge_weights` must be finite and not negative. Received: {} at edge {}."
    return require(~tf.reduce_any(is_bad), weights, message, describe)


@in_one_wait
def check_range(name: str, indices: tf.Tensor, count: Size) -> tf.Tensor:
    """Returns `indices`, which must lie in [0, count)."""
    message = f"Row {{}} of `{name}` is {{}}, outside the valid range [0, {{}})."
    with placement.beside(indices) as near:
        return _require_range(near, count, indices, message)


def _require_range(
    indices: tf.Tensor, count: Size, tensor: tf.Tensor, message: str
) -> tf.Tensor:
    is_outside = (indices < 0) | (indices >= count)

    def describe() -> Sequence[Size]:
        row = tf.where(is_outside)[0, 0]
        return row, indices[row], count

    return require(~tf.reduce_any(is_outside), tensor, message, describe)


def require(
    condition: tf.Tensor,
    tensor: tf.Tensor,
    message: str,
    describe: Callable[[], Sequence[Size | tf.Tensor]],
) -> tf.Tensor:
    """Returns `tensor` if `condition` holds, else raises `InvalidArgumentError`.

    `describe` runs only then, and gives a value for each `{}` of the message. XLA can't
    raise: there floats become NaN and integers -1, which `segments` turns into NaN.
    """
    if tracing.for_xla():
        spoiled = math.nan if tensor.dtype.is_floating else -1
        return tf.where(condition, tensor, tf.constant(spoiled, tensor.dtype))
    if tracing.for_onnx():
        return guard(tensor, condition, message)
    if tf.executing_eagerly():
        if not condition:
            text = message.format(*(np.asarray(value) for value in describe()))
            raise tf.errors.InvalidArgumentError(None, None, text)
        return tensor
    if (pending := _PENDING.get()) is not None:
        pending.append(_Check(condition, message, describe))
        return tensor

    def fail() -> tf.Tensor:
        text = tf.strings.format(message, list(describe()))
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[text])]):
            return tf.identity(condition)

    with tf.control_dependencies([tf.cond(condition, lambda: condition, fail)]):
        return tf.identity(tensor)


@tracing.replaceable
def guard(tensor: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    """`require` in an ONNX file, which can't show values.

    ONNX has no assertion, and on a GPU a bad index is no error. But every provider
    refuses an impossible Reshape, and reports the node's name.
    """
    # The scalar 0, reshaped to one element if all is well and else to two.
    size = 2 - tf.cast(tf.reshape(condition, [1]), tf.int64)
    rule = re.split(r"[.\[]", message)[0]
    name = "_".join(["invalid_input", *re.findall(r"\w+", rule)])
    zero = tf.zeros([], tensor.dtype)
    spec = tf.TensorSpec([None], tensor.dtype)
    [zeros] = onnx_node("Reshape", [zero, size], [spec], name)
    # An optimizer would merge a second Reshape with the first, and lose the check.
    return tensor + tf.gather(zeros, 0)
