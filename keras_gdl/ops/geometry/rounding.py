"""How far rounding may have moved a coordinate, by the rule of `graph.neighbours`."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.lost_digits import ON_PURPOSE
from keras_gdl.ops.tensors import size_of

_SINGLE, _DOUBLE = (float(np.finfo(dtype).eps) for dtype in ("float32", "float64"))


class Rounding(NamedTuple):
    errors: tf.Tensor  # [N, 1] the relative error that each point's graph may have.
    is_single: bool

    @classmethod
    def of(cls, positions: tf.Tensor, graph_ids: tf.Tensor | None) -> Self:
        if graph_ids is None:
            graph_ids = tf.zeros([size_of(positions)], tf.int64)

        def in_graph(marks: tf.Tensor) -> tf.Tensor:
            counts = tf.reduce_sum(tf.cast(marks, tf.int64), 1)
            graphs = segments.count_segments(graph_ids)
            totals = segments.segment_sum(counts, graph_ids, graphs)
            return tf.cast(tf.gather(totals, graph_ids) > 0, tf.float64)[:, None]

        def differs_as(dtype: tf.DType, values: tf.Tensor) -> tf.Tensor:
            with tf.name_scope(ON_PURPOSE):
                return tf.abs(tf.cast(tf.cast(values, dtype), tf.float64) - values) > 0

        exact = tf.cast(positions, tf.float64)
        # Beyond this every number is whole, and int64 might not hold it.
        small = tf.where(tf.abs(exact) < 2.0**53, exact, tf.zeros_like(exact))
        is_wide = in_graph(differs_as(tf.float32, exact))
        errors = is_wide * _DOUBLE + (1 - is_wide) * _SINGLE
        errors *= in_graph(differs_as(tf.int64, small))
        return cls(errors, positions.dtype == tf.float32)

    def slack(self, coordinates: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
        """The absolute errors of `[N, P]` float64 coordinates, at most `most`."""
        sizes = tf.abs(coordinates)
        slack = self.errors * sizes
        slack = tf.where(slack > (1 + self.is_single) * most, _DOUBLE * sizes, slack)
        return tf.where(slack > most, most, slack)
