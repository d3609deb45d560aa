"""Batches of graphs for Keras."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_gdl.data.batches import Batch, Batches, float_type, keras_inputs, led_by
from keras_gdl.data.examples import Example, Examples, Members, Transform
from keras_gdl.data.labels import LEVELS, Labels, Taken
from keras_gdl.graph.batch import join_graphs, layout_of
from keras_gdl.graph.graph import Graph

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
            example, one label or an array with a row for each node or edge. For a model
            with several outputs, a dict of these.
        sample_weights: Like `labels`. One weight for a graph applies to all its rows.
        batch_size: Examples in each batch.
        shuffle: Whether to take the examples in a new order each epoch. `predict`
            always takes them in the given order.
        seed: Fixes the order and the augmentation. Defaults to a draw that
            `keras.utils.set_random_seed` fixes.
        transform: `transform(graph, rng) -> Graph` augments each graph as it is taken.
            `rng` follows from the seed, the epoch and the example's index.
        label_level: `"graph"`, `"node"` or `"edge"`, or a dict of them. A key needs
            none. Other labels need it on edges, and where their shapes fit two levels.
        faces: Whether to add the graphs' triangles as the input `faces`, `[F, 3]`.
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
        batch_size: int = 32,
        shuffle: bool = False,
        seed: int | None = None,
        transform: Transform | None = None,
        label_level: str | Mapping[str, str] | None = None,
        faces: bool = False,
        **kwargs: Any,
    ) -> None:
        self._examples = examples = Examples(graphs, transform)
        super().__init__(len(examples), batch_size, shuffle, seed, **kwargs)
        # Keras casts every batch to the types of the first, so they are fixed here.
        surveyed = {
            number: examples.transformed(members, self._seed, 0, number)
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
            levels = {name: LEVELS.index(o.level) for name, o in self._outputs.items()}
            self._leading_output = max(levels, key=levels.__getitem__)
            output = self._outputs[self._leading_output]
            self._lead = output.member, output.level

    def inputs(self) -> dict[str, Any]:
        """A dict of `keras.Input` that mirrors a batch. A model needn't use all."""
        return keras_inputs(self._inputs_of(self._take([0], self._epoch)))

    def split(self, predictions: Any, key: str | None = None) -> list[np.ndarray]:
        """Splits an output of `predict`, with a row for each node, into one per graph.

        The sizes are those after `transform`, as the last `predict` drew it. Where the
        labels are on edges, rows for each edge are split too.

        Args:
            predictions: The rows of all graphs' nodes.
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
        graphs = (self._example(n, epoch)[1][key] for n in range(self._count))
        ends = np.cumsum([(g.num_nodes, len(g.edges)) for g in graphs], axis=0)
        nodes, edges = ends[-1]
        per_edge = self._lead[1] == "edge" and len(predictions) == edges
        if not per_edge and len(predictions) != nodes:
            raise ValueError(
                f"`predictions` must have one row for each of the {nodes} nodes. "
                f"Received: {len(predictions)} rows."
            )
        return np.split(np.asarray(predictions), ends[:-1, int(per_edge)])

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

    def _example(self, number: int, epoch: int) -> tuple[Members, Members]:
        """Before and after `transform`."""
        members = self._examples.load(number)
        return members, self._examples.transformed(members, self._seed, epoch, number)

    def _take(self, numbers: Sequence[int], epoch: int) -> Taken:
        example = functools.cache(functools.partial(self._example, epoch=epoch))
        joined, floats = {}, float_type()
        for key, layout in self._layouts.items():
            batch = self._examples.joined_as_stored(numbers, floats, layout)
            joined[key] = batch or join_graphs(
                [example(number)[1][key] for number in numbers], numbers, floats, layout
            )
        return Taken(numbers, example, joined)

    def _inputs_of(self, taken: Taken) -> Any:
        member, level = self._lead
        inputs = {k: led_by(_LEADING_INPUTS[level], b) for k, b in taken.joined.items()}
        for output in self._outputs.values():
            for place in output.places:
                inputs[place.member].pop(place.name, None)
        return inputs.get(None, led_by(member, inputs))
