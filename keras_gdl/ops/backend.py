"""Runs the formulas of `keras_gdl.graph` on tensors."""

import tensorflow as tf

from keras_gdl.graph.backend import Backend
from keras_gdl.ops import segments

TENSORFLOW = Backend(
    gather=segments.gather,
    concatenate=lambda parts: tf.concat(parts, 0),
    indices_where=segments.indices_where,
    cast=tf.cast,
    rsqrt=tf.math.rsqrt,
    segment_sum=segments.segment_sum,
    segment_max=segments.segment_max,
)
