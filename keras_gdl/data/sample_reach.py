"""How many hops around its queries a model needs, to give the whole graph's results.

Our layers say how far they look. A layer of the user's own doesn't, so the model then
runs on two small graphs, whole and in samples, until the two agree. One is made up,
with long paths that run one way. The other is cut from the real graph, as a layer may
ignore edges that are unlike the real ones.
"""

import bisect
import functools
import weakref
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.data.examples import spread
from keras_gdl.graph.graph import Graph
from keras_gdl.graph.sampling import Sample, Sampler
from keras_gdl.internals.layers import layers_of
from keras_gdl.ops import reach

# How many hops a model may look beyond those that its layers and `fanouts` tell of.
_FURTHER = 32
# The nodes in a level of the made-up graph.
_WIDTH = 8
# In each hop through the real graph, so many nodes keep up to so many edges.
_REAL_NODES, _REAL_EDGES = 64, 16
_TRACED: weakref.WeakKeyDictionary[Any, reach.Reach] = weakref.WeakKeyDictionary()


def reach_of(
    model: keras.Model,
    inputs_of: Callable[[Sample], Any],
    graph: Graph,
    sampler: Sampler,
    queries: np.ndarray,
    stated_hops: int,
) -> reach.Reach:
    """`inputs_of` makes a batch from rows of `graph`, whose edges `sampler` has."""
    small = _made_up(graph, 1)
    try:
        model(inputs_of(small))
    except (KeyError, TypeError, ValueError):
        # A wrapper changes the batches, so only the layers can tell.
        return _of_all_layers(model)
    if model not in _TRACED:
        _TRACED[model] = _traced(model, inputs_of(small))
    declared = _TRACED[model]
    if declared.whole:
        return declared
    hops, most = declared.hops, max(declared.hops, stated_hops) + _FURTHER
    for whole in _made_up(graph, most), _cut_out(graph, sampler, queries, most):
        hops = _fewest_hops(model, inputs_of, whole, range(hops, most + 1))
        if hops > most:
            return declared._replace(
                whole="The model looks beyond its queries' incoming edges, as a mean "
                "over all nodes or a message against an edge does. If it only takes "
                f"more than {most} hops, give `fanouts` an entry for each."
            )
    return declared._replace(hops=hops)


def _fewest_hops(
    model: keras.Model, inputs_of: Any, whole: Sample, choices: range
) -> int:
    """The first of `choices` that gives the results of `whole`, or else their end."""
    run = functools.partial(_results, model, inputs_of)
    expected = run(whole)
    sampler, rng = Sampler(whole.edges, len(whole.nodes)), np.random.default_rng(0)

    def within(hops: int) -> Sample:
        return sampler.sample(whole.queries, [None] * hops, rng)

    def suffice(hops: int) -> bool:
        return _agree(run(whole.part(within(hops))), expected)

    def keep_out_nan(hops: int) -> bool:
        """NaN comes through a hop however weak it is, before training too."""
        inputs, near = inputs_of(whole), within(hops).nodes
        if inputs["nodes"].dtype.kind != "f":
            return True
        spoiled = np.full_like(inputs["nodes"], np.nan)
        spoiled[near] = inputs["nodes"][near]
        inputs["nodes"] = spoiled
        try:
            return _agree(_results(model, lambda _: inputs, whole), expected)
        except tf.errors.InvalidArgumentError:
            return True

    def first(holds: Callable[[int], bool], start: int) -> int:
        if holds(start):
            return start
        return bisect.bisect(range(choices.stop), False, start + 1, key=holds)

    hops = first(suffice, choices.start)
    # A model that draws random numbers even here can't be compared.
    if hops > choices.start and not _agree(run(whole), expected):
        return choices.start
    # A product with a dense adjacency matrix spreads NaN to all nodes.
    further = first(keep_out_nan, hops) if hops in choices else hops
    return further if further in choices else hops


def _made_up(graph: Graph, hops: int) -> Sample:
    """Levels of a few nodes, which carry the real graph's data. Each sends edges to the
    level before it. The queries lie in the second, and `hops` don't reach the last."""
    rng, count = np.random.default_rng(0), (hops + 3) * _WIDTH
    targets = np.arange(count - _WIDTH if len(graph.edges) else 0).repeat(3)
    sources = (targets // _WIDTH + 1) * _WIDTH + rng.integers(_WIDTH, size=len(targets))
    return Sample(
        rng.integers(graph.num_nodes, size=count),
        rng.integers(max(len(graph.edges), 1), size=len(targets)),
        np.stack([sources, targets], axis=1),
        np.arange(_WIDTH, 2 * _WIDTH - 1),
    )


def _cut_out(graph: Graph, sampler: Sampler, queries: np.ndarray, hops: int) -> Sample:
    """Paths of the real graph into some of `queries`, of a size that follows `hops`."""
    rng, links = np.random.default_rng(0), []
    queries = queries[spread(len(queries), _REAL_NODES // 2)]
    frontier = reached = np.unique(queries)
    for _ in range(hops + 1):
        hop = sampler.sample(frontier, [_REAL_EDGES], rng)
        links.append(hop.links)
        frontier = rng.permutation(np.setdiff1d(hop.nodes, reached))[:_REAL_NODES]
        reached = np.append(reached, frontier)
        if not len(frontier):
            break
    ends = graph.edges[rows := np.concatenate(links)]
    nodes = np.union1d(ends, queries)
    return Sample(nodes, rows, nodes.searchsorted(ends), nodes.searchsorted(queries))


def _results(model: keras.Model, inputs_of: Any, sample: Sample) -> list[Any]:
    """Each output that has a row for each query, and None for the others."""
    outputs = keras.tree.flatten(model(inputs_of(sample)))
    return [x if x.shape[:1] == sample.queries.shape else None for x in outputs]


def _agree(actual: list[Any], expected: list[Any]) -> bool:
    for found, wanted in zip(actual, expected, strict=True):
        if wanted is None:
            continue
        if found is None:
            return False
        # The order of a sum may differ between a sample and the whole.
        share = {2: 2e-2, 4: 1e-5}.get(wanted.dtype.size, 1e-9)
        found, wanted = np.asarray(found, float), np.asarray(wanted, float)
        margin = share * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        if not np.allclose(found, wanted, 0, margin, equal_nan=True):
            return False
    return True


def _traced(model: keras.Model, inputs: Any) -> reach.Reach:
    found = []

    def call(batch: Any) -> None:
        with reach.noting() as notes:
            found.append(reach.of_outputs(keras.tree.flatten(model(batch)), notes))

    try:
        tf.function(call).get_concrete_function(inputs)
    except Exception:  # A model for `run_eagerly` fails in any number of ways.
        return _of_all_layers(model)
    return found[-1]


def _of_all_layers(model: keras.Model) -> reach.Reach:
    """As if they were all in one chain."""
    reaches = [x._reach() for x in layers_of(model) if hasattr(x, "_reach")]
    return functools.reduce(reach.Reach.then, reaches, reach.Reach())
