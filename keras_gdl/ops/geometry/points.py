"""What the searches share: checked points, and one way to round their distances."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from keras_gdl.ops import precision, tensors
from keras_gdl.ops.tensors import size_of

# No squared distance then overflows float32. Also in custom_ops/cpu/geometry/forest.cc.
_LIMIT = 1e15


class Points(NamedTuple):
    """Sources and, optionally, targets of their type. No value is checked yet."""

    positions: tf.Tensor
    graph_ids: tf.Tensor | None
    targets: tf.Tensor | None = None
    target_ids: tf.Tensor | None = None

    def checked(self) -> "Points":
        """Without gradients, as a search has none."""
        sources = _check("positions", self.positions, "graph_ids", self.graph_ids)
        if self.targets is None:
            return Points(*sources)
        targets = _check("targets", self.targets, "target_ids", self.target_ids)
        return Points(*sources, *targets)

    def with_targets(self) -> "Points":
        """Without targets, the sources are their own."""
        return Points(*self[:2], *self[:2]) if self.targets is None else self


def as_points(
    positions: Any,
    graph_ids: Any,
    targets: Any,
    target_ids: Any,
    dtype: tf.DType,
    columns: int | None = None,
) -> Points:
    positions = precision.exact_positions("positions", positions)
    positions = tensors.as_positions(positions, dtype, columns)
    graph_ids = tensors.as_node_indices("graph_ids", graph_ids, size_of(positions))
    if targets is None:
        if target_ids is not None:
            raise ValueError("`target_ids` needs `targets`, whose graphs it gives.")
        return Points(positions, graph_ids)
    targets = precision.exact_positions("targets", targets)
    targets = tensors.as_positions(targets, dtype, positions.shape[1], "targets")
    target_ids = tensors.as_node_indices("target_ids", target_ids, size_of(targets))
    if positions.dtype != targets.dtype:
        positions, targets = (tf.cast(x, tf.float64) for x in (positions, targets))
    return Points(positions, graph_ids, targets, target_ids)


def for_search(points: Points) -> Points:
    """`points`, after the checks that need no values."""
    if not points.positions.shape[1]:
        raise ValueError(
            "`positions` must have a known, positive number of columns. Received: "
            f"shape {points.positions.shape}."
        )
    has_one = (points.graph_ids is None) != (points.target_ids is None)
    if has_one and points.targets is not None:
        given = "graph_ids" if points.target_ids is None else "target_ids"
        raise ValueError(
            "With `targets`, pass both `graph_ids` and `target_ids`, or neither. "
            f"Received: only `{given}`."
        )
    return points


def closeness(a: Sequence[tf.Tensor], b: Sequence[tf.Tensor]) -> tf.Tensor:
    """Minus the squared distance, from one tensor for each axis.

    All implementations round alike, axis after axis, so they agree on every tie. These
    are subtractions because TensorFlow's optimizer would reorder a sum.
    """
    result = -tf.math.squared_difference(a[0], b[0])
    for one, other in zip(a[1:], b[1:], strict=True):
        result -= tf.math.squared_difference(one, other)
    return result


def _check(
    name: str, positions: tf.Tensor, ids_name: str, ids: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor | None]:
    given = tf.stop_gradient(positions)
    # An optimizer would turn "not at most" into "above", and let NaN pass.
    is_bad = tf.math.is_nan(given) | (tf.abs(given) > _LIMIT)

    def describe() -> Sequence[tf.Tensor]:
        place = tf.where(is_bad)[0]
        return tf.gather_nd(given, place), place[0]

    message = f"`{name}` must be finite, and within 1e15 of 0. Received: "
    positions = tensors.require(
        ~tf.reduce_any(is_bad), given, message + "{} in row {}.", describe
    )
    if ids is not None:
        ids = tensors.as_graph_ids(ids, size_of(positions), ids_name)
    return positions, ids
