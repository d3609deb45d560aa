"""The rounds of `keras_gdl.graph.graclus` on a batch of graphs."""

from typing import Any

import tensorflow as tf

from keras_gdl.graph.graclus import ROUNDS_BY_CUT, normalized_cuts, play_round
from keras_gdl.ops import segments, tensors
from keras_gdl.ops.backend import TENSORFLOW
from keras_gdl.ops.operation import Kernel, operation
from keras_gdl.ops.pooling.coarse_graph import merge_edges
from keras_gdl.ops.tensors import Size, size_of

_ROUNDS = 16
# Cuts are rounded to this many steps, so that runtimes agree on what is a tie.
_CUT_STEPS = 2**30
_PRIME = 2**31 - 1


@operation("GraclusClusters", Kernel.IN_TENSORFLOW)
def clusters(
    num_nodes: Size,
    edges: tf.Tensor,
    edge_weights: tf.Tensor | None,
    graph_ids: tf.Tensor | None,
    levels: int,
) -> tf.Tensor:
    edges = tensors.check_edges(edges, num_nodes, num_nodes)
    if edge_weights is None:
        weights = tf.ones([size_of(edges)], tf.float64)
    else:
        weights = tensors.check_edge_weights(edge_weights, size_of(edges))
        weights = tf.stop_gradient(tf.cast(weights, tf.float64))
    if graph_ids is None:
        graph_ids = tf.zeros([num_nodes], tf.int64)
    else:
        graph_ids = tensors.as_graph_ids(graph_ids, num_nodes)
        graph_ids = tensors.require(
            tensors.is_sorted(graph_ids),
            graph_ids,
            "`graph_ids` must ascend: a batch stores its graphs one after another.",
            lambda: (),
        )
    result = tf.range(num_nodes, dtype=tf.int64)
    a, b = tf.unstack(edges, axis=1)
    for _ in range(levels):
        a, b, weights = merge_edges(tf.minimum(a, b), tf.maximum(a, b), weights)
        leaders = _match(a, b, weights, graph_ids)
        is_leader = tf.equal(leaders, tf.range(size_of(leaders), dtype=tf.int64))
        numbers = tf.gather(tf.cumsum(tf.cast(is_leader, tf.int64)) - 1, leaders)
        result, a, b = (tf.gather(numbers, nodes) for nodes in (result, a, b))
        graph_ids = tf.gather(graph_ids, segments.indices_where(is_leader))
    return result


def _match(
    a: tf.Tensor, b: tf.Tensor, weights: tf.Tensor, graph_ids: tf.Tensor
) -> tf.Tensor:
    """For each node, the lower of itself and its partner. Links are distinct, a < b."""
    count = size_of(graph_ids)
    positive = segments.indices_where(weights > 0)
    a, b, weights = (tf.gather(values, positive) for values in (a, b, weights))
    degrees = segments.segment_sum(
        tf.concat([weights, weights], 0), tf.concat([a, b], 0), count
    )
    cuts = normalized_cuts(TENSORFLOW, a, b, weights, degrees)
    sizes = segments.segment_sizes(
        graph_ids, segments.count_segments(graph_ids), tf.int64
    )
    hashes = _hash(segments.ranks_within(graph_ids, sizes))
    # The links of one node have different hashes, so it has just one best.
    ties = (tf.gather(hashes, a) + tf.gather(hashes, b)) % _PRIME
    scores = tf.cast(cuts * _CUT_STEPS + 0.5, tf.int64) * _PRIME + ties

    def one_round(number: tf.Tensor, links: tf.Tensor, marks: tf.Tensor) -> Any:
        low, high = tf.gather(a, links), tf.gather(b, links)
        keys = tf.gather(tf.where(number < ROUNDS_BY_CUT, scores, ties), links)
        played = play_round(TENSORFLOW, low, high, keys, count)
        return number + 1, tf.gather(links, played.left), marks + played.marks

    *_, marks = tf.while_loop(
        lambda number, links, _: (number < _ROUNDS) & (tf.size(links) > 0),
        one_round,
        (0, tf.range(size_of(a), dtype=tf.int64), tf.zeros([count], tf.int64)),
        shape_invariants=tuple(map(tf.TensorShape, ([], [None], [None]))),
    )
    return tf.where(marks > 0, marks - 1, tf.range(count, dtype=tf.int64))


def _hash(numbers: tf.Tensor) -> tf.Tensor:
    """A permutation of [0, _PRIME): the fifth power is one, as 5 doesn't divide
    _PRIME - 1. It needs no bit operations, and no product leaves int64."""
    base = (numbers * 1_327_217_885 + 1_013_904_223) % _PRIME
    square = base * base % _PRIME
    return square * square % _PRIME * base % _PRIME
