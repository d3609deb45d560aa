"""Batches of one large graph's nodes, each with the neighbourhood that it draws on."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_gdl.arguments import check_integer
from keras_gdl.data.batches import Batch, Batches, float_type, keras_inputs, with_first
from keras_gdl.data.examples import spread, telling_arrays
from keras_gdl.data.labels import narrowed
from keras_gdl.data.sample_reach import reach_of
from keras_gdl.graph import arrays
from keras_gdl.graph.batch import join_graphs, layout_of
from keras_gdl.graph.graph import Graph, check_graph
from keras_gdl.graph.sampling import Sample, Sampler


class SampledDataset(Batches):
    """Sampled neighbourhoods of one graph, for `fit`, `evaluate` and `predict`.

    A batch is the subgraph that `batch_size` of `nodes` draw on, after Hamilton, Ying
    and Leskovec (2017). It has the inputs of a `GraphDataset`, and `queries`, the rows
    of those nodes. End the model with `keras.ops.take(x, inputs["queries"], axis=0)`.

    `fit` draws some of the edges. `evaluate` and `predict` keep them all, for as many
    hops as `fanouts` has or the model looks, and so give the whole graph's results. All
    three refuse a model that looks at the whole graph, as `Cartesian` does without a
    fixed `scale`.

    Args:
        graph: A `Graph`, which may be one that `load_graphs` maps.
        labels: A key of `node_data`, which is then not among the inputs, or an array
            with a row for each node of the graph. A batch has the queries' rows alone.
            For a model with several outputs, a dict of these.
        nodes: The nodes to query, as indices or a mask. Defaults to all.
        fanouts: For training, hop `h` keeps up to `fanouts[h]` incoming edges of each
            node first reached there, drawn without replacement, anew each epoch. `None`
            keeps all. The last one serves any further hops that the model needs.
        batch_size: Queries in each batch.
        shuffle: Whether to take `nodes` in a new order each epoch. `predict` always
            takes them in the given order.
        seed: Fixes the order and the draws. Defaults to a draw that
            `keras.utils.set_random_seed` fixes.
        **kwargs: The arguments of `keras.utils.PyDataset`, such as `workers`.

    Example:

    >>> path = gdl.Graph([[0, 1], [1, 2], [2, 3]], nodes=[10, 11, 12, 13])
    >>> inputs, labels = gdl.SampledDataset(path, [0, 1, 0, 1], [3], fanouts=[5])[0]
    >>> inputs["nodes"].tolist(), inputs["queries"].tolist(), labels.tolist()
    ([[12.0], [13.0]], [1], [1])
    """

    def __init__(
        self,
        graph: Graph,
        labels: Any = None,
        nodes: Any = None,
        fanouts: Sequence[int | None] = (10, 10),
        batch_size: int = 1024,
        shuffle: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        count = check_graph(graph).num_nodes
        self._nodes = None
        if nodes is not None:
            self._nodes = arrays.as_selection("nodes", nodes, count, may_repeat=True)
            count = len(self._nodes)
        if not count:
            raise ValueError("`nodes` must name at least one node of the graph.")
        super().__init__(count, batch_size, shuffle, seed, **kwargs)
        self._fanouts = _checked(fanouts)
        named = labels if isinstance(labels, Mapping) else {None: labels}
        named = {} if labels is None else named
        self._labels = {name: _rows_of(graph, given) for name, given in named.items()}
        keys = [given for given in named.values() if isinstance(given, str)]
        node_data = {k: a for k, a in graph.node_data.items() if k not in keys}
        self._graph = Graph._unchecked(graph._arguments() | {"node_data": node_data})
        self._layout = layout_of({0: self._graph})
        if any(name == "queries" for _, name in self._layout):
            raise ValueError("A batch needs the name `queries`. Rename the graph's.")
        self._sampler = Sampler(graph.edges, graph.num_nodes)

    def inputs(self) -> dict[str, Any]:
        """A dict of `keras.Input` that mirrors a batch. A model needn't use all."""
        none = np.empty(0, np.int64)
        return keras_inputs(
            self._inputs_of(Sample(none, none, none.reshape(0, 2), none))
        )

    def _batch(
        self, numbers: np.ndarray, epoch: int, share: slice = slice(None)
    ) -> Batch:
        queries = numbers if self._nodes is None else self._nodes[numbers]
        rng = np.random.default_rng([2, self._seed, epoch, numbers[0]])
        fanouts = self._fanouts if self._pass.plan is None else self._pass.plan
        sample = self._sampler.sample(queries, fanouts, rng)
        if len(queries[share]) < len(queries):
            # A replica takes its part of the whole batch's draw, as one device sees it.
            sampler, every = (
                Sampler(sample.edges, len(sample.nodes)),
                [None] * len(fanouts),
            )
            sample = sample.part(sampler.sample(sample.queries[share], every, rng))
        labels = {n: narrowed(rows[queries[share]]) for n, rows in self._labels.items()}
        inputs = self._inputs_of(sample)
        return (inputs, labels.get(None, labels)) if labels else (inputs,)

    def _plan_for(self, model: keras.Model, method: str) -> list[int | None]:
        """The fan-outs."""
        real = self._graph, self._sampler, self._some_queries()
        needed = reach_of(model, self._inputs_of, *real, len(self._fanouts))
        if needed.whole:
            raise ValueError(
                f"`{method}` can't use a SampledDataset. {needed.whole} Only a "
                "GraphDataset shows a model all of a graph."
            )
        if method != "fit":
            return [None] * max(needed.hops, len(self._fanouts))
        further = max(needed.hops - len(self._fanouts), 0)
        fanouts = self._fanouts + (self._fanouts[-1:] or [None]) * further
        limits = [fanout for fanout in fanouts[: needed.hops] if fanout is not None]
        if needed.total and limits and min(limits) < self._sampler.largest_degree:
            raise ValueError(needed.total)
        return fanouts

    def _some_queries(self) -> np.ndarray:
        numbers = np.array(spread(self._count, 1000))
        return numbers if self._nodes is None else self._nodes[numbers]

    def _some_arrays(self) -> Any:
        nodes = self._some_queries()
        sample = self._sampler.sample(nodes, [], np.random.default_rng(0))
        part = self._graph._part(sample.nodes, sample.links, sample.edges)
        labels = [rows[nodes] for rows in self._labels.values()]
        return nodes, telling_arrays(part, set()), labels, str(self._fanouts)

    def _inputs_of(self, sample: Sample) -> dict[str, np.ndarray]:
        part = self._graph._part(sample.nodes, sample.links, sample.edges)
        inputs = join_graphs([part], [0], float_type(), self._layout)
        return with_first("queries", {**inputs, "queries": sample.queries})


def _checked(fanouts: Any) -> list[int | None]:
    if np.ndim(fanouts) != 1:
        raise ValueError(
            "`fanouts` must have an integer or None for each convolution, as in "
            f"(10, 10). Received: {fanouts!r}."
        )
    return [
        None if fanout is None else check_integer("fanouts", fanout, 0, 2**62)
        for fanout in fanouts
    ]


def _rows_of(graph: Graph, labels: Any) -> np.ndarray:
    if isinstance(labels, str):
        if labels not in graph.node_data:
            raise ValueError(
                "A string as `labels` must be a key of `node_data`. Received: "
                f"{labels!r}. Choose from {list(graph.node_data)}."
            )
        return graph.node_data[labels]
    rows = arrays.as_numbers("labels", labels)
    if rows.shape[:1] != (graph.num_nodes,):
        raise ValueError(
            f"`labels` must have a row for each of the graph's {graph.num_nodes} "
            f"nodes, not only the queries. Received: shape {rows.shape}."
        )
    return rows
