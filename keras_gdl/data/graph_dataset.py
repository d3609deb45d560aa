"""Batches of graphs for Keras."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_gdl.arguments import check_integer
from keras_gdl.data import steps
from keras_gdl.data.batches import Batch, Batches, float_type, keras_inputs, with_first
from keras_gdl.data.examples import Drawn, Example, Examples, Transform, spread
from keras_gdl.data.labels import LEVELS, Labels, Taken
from keras_gdl.data.packing import Packing
from keras_gdl.graph.batch import join_graphs, layout_of
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.chain import Chain

# For each level, an input that has as many rows as the labels.
_LEADING_INPUTS = {"graph": "graph_sizes", "node": "graph_ids", "edge": "edges"}


class GraphDataset(Batches):
    """Batches of graphs, for `fit`, `evaluate` and `predict`.

    A batch is the disjoint union of its graphs. `dataset[i]` is `(inputs, labels)`,
    with the sample weights as a third item if there are any, and `(inputs,)` without
    labels. `inputs` is a dict of `nodes`, `edges`, `graph_ids`, `graph_sizes` and every
    other array that the graphs have.

    Args:
        graphs: A sequence of examples. It may be lazy: `len` and indexing suffice.
            An example is a `Graph`, or a dict of them, and then the inputs nest alike.
        labels: A key of the graphs' `node_data`, `edge_data` or `graph_data`. That
            array is read after `transform`, and is not among the inputs. Or, for each
            example, one label or an array with a row for each node or edge, which
            follows a `transform` that uses `Graph.subgraph`. For a model
            with several outputs, a dict of these.
        sample_weights: Like `labels`. One weight for a graph applies to all its rows.
        batch_size: Examples in each batch. Defaults to 32, or with `max_nodes` to as
            many as fit.
        shuffle: Whether to take the examples in a new order each epoch. `predict`
            always takes them in the given order.
        seed: Fixes the order and the augmentation. Defaults to a draw that
            `keras.utils.set_random_seed` fixes.
        transform: `transform(graph, rng) -> Graph` augments each graph as it is taken.
            A list of them, such as those in `gdl.transforms`, is applied in turn. `rng`
            follows from the seed, the epoch and the example's index.
        label_level: `"graph"`, `"node"` or `"edge"`, or a dict of them. A key needs
            none. Other labels need it on edges, and where their shapes fit two levels.
        faces: Whether to add the graphs' triangles as the input `faces`, `[F, 3]`.
        max_nodes: Fills each batch up to this many nodes, as counted before
            `transform`. A larger example gets a batch of its own.
        **kwargs: The arguments of `keras.utils.PyDataset`, such as `workers`.

    Example:

    >>> graphs = [gdl.Graph([[0, 1]]), gdl.Graph([[0, 1], [1, 2]])]
    >>> inputs, labels = gdl.GraphDataset(graphs, [4, 7])[0]
    >>> inputs["edges"].tolist(), inputs["graph_ids"].tolist(), labels.tolist()
    ([[0, 1], [2, 3], [3, 4]], [0, 0, 1, 1, 1], [4, 7])
    """

    def __init__(
        self,
        graphs: Sequence[Example] | Graph,
        labels: Any = None,
        sample_weights: Any = None,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        transform: Transform | Sequence[Transform] | None = None,
        label_level: str | Mapping[str, str] | None = None,
        faces: bool = False,
        max_nodes: int | None = None,
        **kwargs: Any,
    ) -> None:
        self._examples = examples = Examples(graphs, Chain(transform) or None)
        if batch_size is None:
            batch_size = 32 if max_nodes is None else len(examples)
        super().__init__(len(examples), batch_size, shuffle, seed, **kwargs)
        self._max_nodes, self._packing = max_nodes, None
        if max_nodes is not None:
            self._max_nodes = check_integer("max_nodes", max_nodes, high=2**62)
            self._packing = Packing(examples.sizes(), self._max_nodes, batch_size)
            self._length = len(self._packing.in_order)
        # Keras casts every batch to the types of the first, so they are fixed here.
        surveyed = {
            number: examples.transformed(members, self._seed, 0, number).after
            for number, members in examples.survey().items()
        }
        self._layouts = {
            key: layout_of({n: members[key] for n, members in surveyed.items()}, faces)
            for key in examples.keys
        }
        self._has_weights = sample_weights is not None
        self._outputs = self._read_labels(labels, sample_weights, label_level)
        self._lead = examples.keys[0], "graph"
        if self._outputs:
            output = max(self._outputs.values(), key=lambda o: LEVELS.index(o.level))
            self._lead = output.member, output.level

    def inputs(self) -> dict[str, Any]:
        """A dict of `keras.Input` that mirrors a batch. A model needn't use all."""
        return keras_inputs(self._inputs_of(self._take([0], self._epoch)))

    def split(self, predictions: Any, key: str | None = None) -> Any:
        """Splits an output of `predict` into a list with one array for each graph.

        The sizes are those after `transform`, as the last `predict` drew it.

        Args:
            predictions: A row for each node, edge or graph of all the examples. For a
                dict or a list of outputs, each is split.
            key: Where an example is a dict of graphs, which of them the rows belong to.
        """
        epoch = self._predicted_epoch
        if self._shuffle and epoch is None:
            raise ValueError(
                "The rows must be in the graphs' order. Take them from `predict`, or "
                "from a dataset with shuffle=False."
            )
        if key not in self._examples.keys:
            raise ValueError(
                f"`key` must be one of {self._examples.keys}. Received: {key!r}."
            )
        epoch = self._epoch if epoch is None else epoch
        graphs = (self._example(n, epoch).after[key] for n in range(self._count))
        sizes = np.cumsum([(1, g.num_nodes, len(g.edges)) for g in graphs], axis=0)
        return self._split(predictions, None, dict(zip(LEVELS, sizes.T, strict=True)))

    def _split(self, rows: Any, name: Any, ends: Mapping[str, np.ndarray]) -> Any:
        """`ends` has, for each level, where each graph's rows end."""
        if isinstance(rows, Mapping):
            return {name: self._split(each, name, ends) for name, each in rows.items()}
        counts = {level: ends[level][-1] for level in ("node", "edge", "graph")}
        is_list = isinstance(rows, list | tuple) and len(rows) != counts["node"]
        if is_list and all(np.ndim(x) and len(x) in counts.values() for x in rows):
            return [self._split(each, None, ends) for each in rows]
        # Where the counts are equal, the output's labels tell.
        own = [self._outputs[name].level] if name in self._outputs else []
        for level in [*own, *counts]:
            if len(rows) == counts[level]:
                return np.split(np.asarray(rows), ends[level][:-1])
        raise ValueError(
            f"`predictions` must have one row for each of the {counts['node']} nodes, "
            f"{counts['edge']} edges or {counts['graph']} graphs. Received: "
            f"{len(rows)} rows."
        )

    def _plan_for(self, model: keras.Model, method: str) -> None:
        layouts = self._layouts.values()
        if any(column.kind == "d" for each in layouts for column in each.values()):
            steps.refuse_rounding(model, self._batch(self._numbers(0), self._epoch)[0])

    def _some_arrays(self) -> Any:
        numbers, outputs = spread(self._count, 100), self._outputs.values()
        graphs = self._examples.some_arrays(self._label_keys())
        labels = [output.given(numbers) for output in outputs]
        return graphs, labels, *([self._max_nodes] if self._packing else [])

    def _some_draws(self) -> Any:
        return self._examples.some_draws(self._label_keys())

    def _label_keys(self) -> set[str]:
        return {p.name for output in self._outputs.values() for p in output.places}

    def _items(self, index: int, lap: int | None) -> np.ndarray:
        if self._packing is None:
            return super()._items(index, lap)
        if lap is None:
            return np.array(self._packing.in_order[index])
        return np.array(self._packing.shuffled(0, self._seed, lap)[index])

    def _batch(
        self, numbers: np.ndarray, epoch: int, share: slice = slice(None)
    ) -> Batch:
        taken = self._take(numbers[share].tolist(), epoch)
        labels = {name: output.batch(taken) for name, output in self._outputs.items()}
        items = [labels] if labels else []
        if self._has_weights:
            items += [
                {n: o.weights(taken, labels[n]) for n, o in self._outputs.items()}
            ]
        return self._inputs_of(taken), *(item.get(None, item) for item in items)

    def _read_labels(self, labels: Any, weights: Any, level: Any) -> dict[Any, Labels]:
        if labels is None:
            if weights is not None:
                raise ValueError("`sample_weights` need `labels`.")
            return {}
        named = labels if isinstance(labels, Mapping) else {None: labels}
        for argument, value in (("sample_weights", weights), ("label_level", level)):
            if isinstance(value, Mapping) and not value.keys() <= named.keys():
                raise ValueError(
                    f"The keys of `{argument}` must be keys of `labels`. Received: "
                    f"{list(value)}."
                )

        def pick(value: Any, name: str | None) -> Any:
            return value.get(name) if isinstance(value, Mapping) else value

        data = self._examples, self._layouts
        return {
            name: Labels(rows, pick(weights, name), pick(level, name), *data)
            for name, rows in named.items()
        }

    def _example(self, number: int, epoch: int) -> Drawn:
        members = self._examples.load(number)
        return self._examples.transformed(members, self._seed, epoch, number)

    def _take(self, numbers: Sequence[int], epoch: int) -> Taken:
        example = functools.cache(functools.partial(self._example, epoch=epoch))
        joined, floats = {}, float_type()
        for key, layout in self._layouts.items():
            batch = self._examples.joined_as_stored(numbers, floats, layout)
            joined[key] = batch or join_graphs(
                [example(number).after[key] for number in numbers],
                numbers,
                floats,
                layout,
            )
        return Taken(numbers, example, joined)

    def _inputs_of(self, taken: Taken) -> Any:
        member, level = self._lead
        inputs = {
            k: with_first(_LEADING_INPUTS[level], b) for k, b in taken.joined.items()
        }
        for output in self._outputs.values():
            for place in output.places:
                inputs[place.member].pop(place.name, None)
        return inputs.get(None, with_first(member, inputs))
