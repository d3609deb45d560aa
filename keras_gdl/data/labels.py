"""The labels and sample weights of one model output."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_gdl.arguments import check_choice
from keras_gdl.data import examples as sequences
from keras_gdl.data.batches import float_type
from keras_gdl.data.examples import Drawn, Examples
from keras_gdl.data.row_order import count_rows, earlier_rows
from keras_gdl.graph import arrays, columns, precision
from keras_gdl.graph.batch import Layout
from keras_gdl.graph.columns import Column
from keras_gdl.graph.graph import Graph

LEVELS = ("graph", "node", "edge")


class Place(NamedTuple):
    """Where in an example the array of a key is."""

    member: str | None
    level: str
    name: str


class Taken(NamedTuple):
    """The examples of a batch."""

    numbers: Sequence[int]
    example: Callable[[int], Drawn]  # By its number.
    # Each member's arrays, those named by a key among them.
    joined: Mapping[str | None, dict[str, np.ndarray]]


class Labels:
    """Each of the two is a `Place`, or a sequence with an entry for each example."""

    def __init__(
        self,
        labels: Any,
        weights: Any,
        level: str | None,
        examples: Examples,
        layouts: Mapping[str | None, Layout],
    ) -> None:
        check_choice("label_level", level, (None, *LEVELS))
        if isinstance(labels, str):
            labels = find_key("labels", labels, layouts)
        if isinstance(weights, str):
            weights = find_key("sample_weights", weights, layouts)
        self.places = [x for x in (labels, weights) if isinstance(x, Place)]
        members = examples.keys
        # A graph's weight applies to all its rows, so it tells nothing.
        for place in self.places:
            if place is labels or place.level != "graph":
                if level not in (None, place.level):
                    raise ValueError(
                        "`labels`, `sample_weights` and `label_level` must agree on "
                        f"the level. Received: {level!r}, but `{place.name}` is a key "
                        f"of `{place.level}_data`."
                    )
                level = place.level
                members = [place.member] if place.member in members else members

        if not isinstance(labels, Place):
            if _is_bare(labels, level, examples):
                labels, level = [labels], level or "node"
            elif len(examples) == 1 and level is None:
                shape = (sequences.length_of(labels) or 0,)
                _refuse_other_rows(lambda _: shape, examples)
            labels = _one_for_each("labels", labels, len(examples))
            self._column = _column_of(labels)
            if level != "graph":
                level, members = _what_fits(labels, level, members, examples)
        if weights is not None and not isinstance(weights, Place):
            is_long = sequences.length_of(weights) not in (None, 1)
            if len(examples) == 1 and level != "graph" and is_long:
                weights = [weights]
            weights = _one_for_each("sample_weights", weights, len(examples))
        self._labels, self._weights = labels, weights
        # The labels have a row for each such thing of this member.
        self.level, self.member = str(level), members[0]
        is_beside = any(not isinstance(x, Place | None) for x in (labels, weights))
        if is_beside and self.level != "graph":
            examples.marked.add(self.member)

    def given(self, numbers: Sequence[int]) -> list[Any]:
        """These examples' labels and weights, or the keys that they are under."""
        return [
            x.name if isinstance(x, Place) else [np.asarray(x[n]) for n in numbers]
            for x in (self._labels, self._weights)
            if x is not None
        ]

    def batch(self, taken: Taken) -> np.ndarray:
        if isinstance(self._labels, Place):
            return narrowed(taken.joined[self._labels.member][self._labels.name])
        rows = [arrays.as_numbers("labels", self._labels[n]) for n in taken.numbers]
        if self.level == "graph":
            what = (
                "`labels`, as they have neither one row for each node nor "
                'label_level="edge",'
            )
            rows = [row[None] for row in rows]
        else:
            what = "`labels`"
            rows = [
                self._aligned("labels", row, taken, number)
                for number, row in zip(taken.numbers, rows, strict=True)
            ]
        joined = columns.join_rows(what, rows, taken.numbers, self._column)
        return narrowed(joined, self._column)

    def weights(self, taken: Taken, labels: np.ndarray) -> np.ndarray:
        rows = []
        for number in taken.numbers:
            example, place = taken.example(number).after, self._weights
            count = count_rows(example[self.member], self.level)
            if isinstance(place, Place):
                own = getattr(example[place.member], f"{place.level}_data")
                row = own.get(place.name, np.empty(0))
                is_scalar = place.level == "graph" and row.size == 1
                row = row.reshape(()) if is_scalar else row
            else:
                given = 1 if self._weights is None else self._weights[number]
                row = arrays.as_numbers("sample_weights", given)
            if self.level == "graph":
                if row.size != 1 and row.shape != labels.shape[1:]:
                    raise ValueError(
                        "With labels per graph, `sample_weights` must be per graph "
                        f"too. Received: shape {row.shape} for graph {number}."
                    )
                row = row[None]
            elif row.ndim == 0:
                row = np.full(count, row)
            elif isinstance(place, Place):
                _check_rows("sample_weights", row, count, self.level, number)
            else:
                row = self._aligned("sample_weights", row, taken, number)
            rows.append(row)
        what, column = "`sample_weights`", Column.of(rows[0], taken.numbers[0])
        joined = columns.join_rows(what, rows, taken.numbers, column)
        return joined.astype(float_type())

    def _aligned(
        self, name: str, rows: np.ndarray, taken: Taken, number: int
    ) -> np.ndarray:
        """Rows that were given beside the graphs, as `transform` has moved theirs."""
        drawn, level = taken.example(number), self.level
        before, after = drawn.before[self.member], drawn.after[self.member]
        # They may be meant for the nodes or edges that `transform` makes.
        if (again := drawn.again) is None or len(rows) != count_rows(before, level):
            _check_rows(name, rows, count_rows(after, level), level, number)
            return rows

        def transform(graph: Graph) -> Graph:
            return again({**drawn.before, self.member: graph})[self.member]

        if (earlier := earlier_rows(before, after, level, transform)) is None:
            raise ValueError(
                f"`transform` crops or reorders the {level}s of graph {number} in a "
                f"way that `{name}` can't follow. Use `graph.subgraph`, or put them "
                f"into the graphs' `{level}_data`, and pass their key as `{name}`."
            )
        return rows[earlier]


def narrowed(labels: np.ndarray, column: Column | None = None) -> np.ndarray:
    """In a batch's type, in which Keras's losses and the model's outputs are too."""
    dtype = (column or Column.of(labels, 0)).dtype(float_type())
    if dtype == np.float32 and len(labels) > 2 and precision.is_flattened(labels):
        raise ValueError(
            "float32 can't hold the differences within `labels`, and so no model's "
            "output could. Subtract a common origin from them."
        )
    return columns.narrowed("`labels`", labels, dtype)


def find_key(argument: str, key: str, layouts: Mapping[str | None, Layout]) -> Place:
    """`"member/name"` chooses among the graphs of an example that have the name."""
    places = {
        name if member is None else f"{member}/{name}": Place(member, level, name)
        for member, layout in layouts.items()
        for level, name in layout
        if level in LEVELS and name not in arrays.RESERVED
    }
    found = [path for path, place in places.items() if key in (path, place.name)]
    if len(found) != 1:
        raise ValueError(
            f"A string as `{argument}` must be one key of `node_data`, `edge_data` or "
            f"`graph_data`. Received: {key!r}. Choose from {found or list(places)}."
        )
    return places[found[0]]


def _refuse_other_rows(shape_of: Callable[[int], Any], examples: Examples) -> None:
    """Raises for labels that would pass for one array for each graph, though they have
    a row for each face or edge."""
    fitting = {"faces", "edges"} if shape_of(0)[:1] > (1,) else set()
    for number in range(min(len(examples), sequences.MOST_INSPECTED)):
        if fitting:
            graph, length = (
                examples.load(number)[examples.keys[0]],
                shape_of(number)[:1],
            )
            fitting = {x for x in fitting if np.shape(getattr(graph, x))[:1] == length}
    if fitting:
        cure = (
            "A batch has none for faces: give each vertex the label of its faces."
            if "faces" in fitting
            else 'For those, pass label_level="edge".'
        )
        raise ValueError(
            f"`labels` have neither one row for each node nor a `label_level`, but one "
            f"for each of the {max(fitting)}. {cure} If they are one array for each "
            'graph, pass label_level="graph".'
        )


def _is_bare(labels: Any, level: str | None, examples: Examples) -> bool:
    """A lone graph's rows need no list around them."""
    length = sequences.length_of(labels)
    if len(examples) > 1 or level == "graph" or length is None:
        return False
    if length == 1 and (level is None or np.ndim(sequences.by_position(labels)[0])):
        return False
    graphs = examples.load(0).values()
    return any(count_rows(graph, level or "node") == length for graph in graphs)


def _one_for_each(name: str, values: Any, count: int) -> Any:
    if (length := sequences.length_of(values)) != count:
        raise ValueError(
            f"`{name}` must be a key, or a sequence with one entry for each of the "
            f"{count} graphs. Received: {type(values).__name__} of length {length}."
        )
    return sequences.by_position(values)


def _column_of(labels: Any) -> Column:
    """A lazy sequence, or an array of one type, is read until an entry has values."""
    is_uniform = getattr(labels, "dtype", object) != object  # noqa: E721
    stops = is_uniform or not sequences.is_in_memory(labels)
    found: dict[Any, Column] = {}
    for number in range(len(labels))[: sequences.MOST_INSPECTED if stops else None]:
        label = arrays.as_numbers("labels", labels[number])
        if (mix := (label.dtype, label.size > 0)) not in found:
            found[mix] = Column.of(np.atleast_1d(label), number)
        if stops and label.size:
            break
    return columns.common_column(found.values())


def _what_fits(
    labels: Any, level: str | None, members: list[str | None], examples: Examples
) -> tuple[str, list[str | None]]:
    """The labels' level, and the members that have as many such rows as they do."""
    per, shapes, fitting = level or "node", set(), members
    for number in range(min(len(examples), sequences.MOST_INSPECTED)):
        example = examples.load(number)
        label = arrays.as_numbers("labels", labels[number])
        shapes.add(label.shape)
        is_settled = level is not None or len(shapes) > 1
        counts = {member: count_rows(example[member], per) for member in fitting}
        fitting = [m for m in fitting if label.shape[:1] == (counts[m],)]
        if not fitting and is_settled:
            _check_rows("labels", label, next(iter(counts.values())), per, number)
        if not fitting:
            _refuse_other_rows(lambda n: np.shape(labels[n]), examples)
            return "graph", members
        if is_settled and len(fitting) == 1:
            break
    if not is_settled:
        raise ValueError(
            f"Labels of shape {label.shape} could be one for each node, or one array "
            'for each graph. Pass label_level="node" or label_level="graph".'
        )
    return per, fitting


def _check_rows(
    name: str, rows: np.ndarray, count: int, level: str, number: int
) -> None:
    if rows.shape[:1] != (count,):
        raise ValueError(
            f"`{name}` per {level} must have one row for each {level}. Received: shape "
            f"{rows.shape} for graph {number}, which has {count} {level}s."
        )
