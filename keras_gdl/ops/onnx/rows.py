"""Lays out elements in rows of one width, each row holding elements of one key.

ONNX has no segment operations, and onnxruntime's scatter is slow. Rows turn both into
gathers and dense arithmetic. A key with many elements takes several rows, so a hub
costs no more than its edges.

A layout is made from the keys alone, and is safe for any. So it needs no check, and
layers with the same keys compute the same thing, which the file then holds once.
"""

from typing import NamedTuple

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.chunks import divide_up
from keras_gdl.ops.onnx.primitives import cut, scatter, scatter_sum, sort
from keras_gdl.ops.tensors import Size, size_of

# It sorts after all others, but isn't the largest that `sort` could take.
_PADDING_KEY = 2**62


class Table(NamedTuple):
    """A first row for each group, and then the further rows that some groups need."""

    elements: tf.Tensor  # [rows, width]
    keys: tf.Tensor  # Of the groups.
    further_groups: tf.Tensor

    def combine(self, values: tf.Tensor, reduction: str) -> tf.Tensor:
        """From the rows' values to the groups'. Only the further rows scatter."""
        first = cut(values, 0, size_of(self.keys))
        further = cut(values, size_of(self.keys), size_of(self.elements))
        if reduction != "add":
            return scatter(first, self.further_groups, further, reduction)
        return scatter_sum(first, self.further_groups, further)

    def spread(self, values: tf.Tensor, count: Size) -> tf.Tensor:
        """From the groups' values to those of all keys below `count`, once that bound
        is checked. A key without elements gets the padding's."""
        last = tf.constant(-1, tf.int64)  # ONNX's Gather counts back from the end.
        # Where a check has failed, this may run before it stops the session.
        keys = tf.maximum(tf.minimum(self.keys, count), 0)
        groups = tf.range(size_of(self.keys), dtype=tf.int64)
        groups = scatter(tf.fill([count + 1], last), keys, groups, "none")
        rows = tf.gather(values, cut(groups, 0, count))
        static = count if isinstance(count, int) else None
        return tf.ensure_shape(rows, [static, *values.shape[1:]])


class Groups:
    """The elements of each key that occurs, in ascending order of the keys.

    The last group is one more element, the padding. So no tensor is ever empty.
    """

    def __init__(self, keys: tf.Tensor) -> None:
        self.padding = tf.cast(size_of(keys), tf.int64)
        keys = tf.minimum(keys, _PADDING_KEY - 1)
        ordered, self._order = sort(with_padding(keys, _PADDING_KEY))
        changes = tf.not_equal(cut(ordered, 1, tf.int64.max), cut(ordered, 0, -1))
        borders = segments.indices_where(changes) + 1
        self._starts = tf.concat([tf.zeros([1], tf.int64), borders], 0)
        self._ends = with_padding(borders, self.padding + 1)
        self.sizes = self._ends - self._starts
        self.keys = tf.gather(ordered, self._starts)

    def blocks(self, width: int) -> tuple[tf.Tensor, tf.Tensor]:
        """As many rows for each group as it needs, and each row's key."""
        starts, groups = self._rows_after(0, width)
        elements = self._take(starts, tf.gather(self._ends, groups), width)
        return elements, tf.gather(self.keys, groups)

    def table(self) -> Table:
        """Rows as wide as the mean number of elements in a group, or a short sum."""
        count = tf.maximum(size_of(self.keys) - 1, 1)
        width = tf.maximum(divide_up(self.padding, count), 1)
        width = tf.minimum(width, segments.SHORT_SUM)
        starts, groups = self._rows_after(width, width)
        starts = tf.concat([self._starts, starts], 0)
        ends = tf.concat([self._ends, tf.gather(self._ends, groups)], 0)
        return Table(self._take(starts, ends, width), self.keys, groups)

    def _rows_after(self, skip: Size, width: Size) -> tuple[tf.Tensor, tf.Tensor]:
        """The starts and groups of the rows for all but each group's first elements."""
        counts = divide_up(tf.maximum(self.sizes - skip, 0), width)
        groups = segments.segments_of_sizes(counts, tf.reduce_sum(counts))
        earlier = segments.ranks_within(groups, counts)
        return tf.gather(self._starts, groups) + skip + earlier * width, groups

    def _take(self, starts: tf.Tensor, ends: tf.Tensor, width: Size) -> tf.Tensor:
        places = tf.expand_dims(starts, 1) + tf.range(width, dtype=tf.int64)
        places = tf.where(places < tf.expand_dims(ends, 1), places, self.padding)
        return tf.gather(self._order, places)


def with_padding(values: tf.Tensor, padding: Size = 0) -> tf.Tensor:
    """`values` and a row for the padding to read: zeros, or a vector's `padding`."""
    if values.shape.rank == 1:
        return tf.concat([values, tf.reshape(tf.cast(padding, values.dtype), [1])], 0)
    return tf.pad(values, [[0, 1]] + [[0, 0]] * (values.shape.rank - 1))
