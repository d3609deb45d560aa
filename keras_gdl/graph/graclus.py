"""Graclus matching, as rounds in which the nodes that prefer each other pair up.

`coarsen` and `GraclusClusters` both play these rounds. Each brings its own order of
ties, on which trained models depend: the one takes it from a seed, and the other from
the nodes' numbers within their graph, by arithmetic that ONNX has.

A link joins `first[i] < second[i]`, stands once, and has a positive weight.
"""

from typing import Any, NamedTuple

from keras_gdl.graph.backend import Array, Backend

# Smoothly graded weights yield one pair a round. After these, the ties' order decides.
ROUNDS_BY_CUT = 4


class Round(NamedTuple):
    won: Array  # The rows of the links that became pairs.
    marks: Array  # For each node of such a pair, the pair's first node plus 1. Else 0.
    left: Array  # The rows of the links whose nodes are both still single.


def normalized_cuts(
    on: Backend, first: Array, second: Array, weights: Array, degrees: Array
) -> Array:
    return weights / on.gather(degrees, first) + weights / on.gather(degrees, second)


def play_round(
    on: Backend, first: Array, second: Array, keys: Array, num_nodes: Any
) -> Round:
    """A link wins if it has the largest key at both of its nodes.

    Keys are integers that are not negative, and differ among the links of one node.
    """

    def largest_at_nodes(values: Array, *ends: Array) -> Array:
        both = on.concatenate([values, values])
        return on.segment_max(both, on.concatenate([*ends]), num_nodes)

    best = largest_at_nodes(keys, first, second)
    won = on.indices_where(
        (keys == on.gather(best, first)) & (keys == on.gather(best, second))
    )
    leaders = on.gather(first, won)
    marks = largest_at_nodes(leaders + 1, leaders, on.gather(second, won))
    is_single = marks == 0
    left = on.indices_where(on.gather(is_single, first) & on.gather(is_single, second))
    return Round(won, marks, left)
