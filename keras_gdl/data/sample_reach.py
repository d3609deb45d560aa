"""How many hops around its queries a model needs, to give the whole graph's results.

Our layers say how far they look. A layer of the user's own doesn't, so the model then
runs on a small graph, whole and in samples, until the two agree.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.graph.sampling import Sample, Sampler
from keras_gdl.internals.layers import layers_of
from keras_gdl.ops import reach

# The test graph has levels of a few nodes. Each sends edges to the level before it, and
# the queries lie in the second. A model may look through all but the last two.
_LEVELS, _WIDTH = 20, 8
_TRACED: weakref.WeakKeyDictionary[Any, reach.Reach] = weakref.WeakKeyDictionary()


def reach_of(
    model: keras.Model,
    inputs_of: Callable[[Sample], Any],
    num_nodes: int,
    num_edges: int,
) -> reach.Reach:
    """`inputs_of` makes a batch from rows of a graph with so many nodes and edges."""
    whole = _test_graph(num_nodes, num_edges)
    run = functools.partial(_results, model, inputs_of)
    try:
        expected = run(whole)
    except (KeyError, TypeError, ValueError):
        # A wrapper changes the batches, so only the layers can tell.
        return _of_all_layers(model)
    if model not in _TRACED:
        _TRACED[model] = _traced(model, inputs_of(whole))
    declared = _TRACED[model]
    # A model that draws random numbers even here can't be compared.
    if (
        declared.whole
        or declared.hops > _LEVELS - 3
        or not _agree(run(whole), expected)
    ):
        return declared
    sampler, rng = Sampler(whole.edges, len(whole.nodes)), np.random.default_rng(0)
    for hops in range(declared.hops, _LEVELS - 2):
        part = sampler.sample(whole.queries, [None] * hops, rng)
        if _agree(run(whole.part(part)), expected):
            return declared._replace(hops=hops)
    return declared._replace(
        whole="The model looks beyond its queries' incoming edges, as a mean over all "
        "nodes or a message against an edge does."
    )


def _test_graph(num_nodes: int, num_edges: int) -> Sample:
    """Its nodes and edges carry the data of the real graph's."""
    rng, count = np.random.default_rng(0), _LEVELS * _WIDTH
    targets = np.arange(count - _WIDTH if num_edges else 0).repeat(3)
    sources = (targets // _WIDTH + 1) * _WIDTH + rng.integers(_WIDTH, size=len(targets))
    return Sample(
        rng.integers(num_nodes, size=count),
        rng.integers(max(num_edges, 1), size=len(targets)),
        np.stack([sources, targets], axis=1),
        np.arange(_WIDTH, 2 * _WIDTH - 1),
    )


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
