"""How far a model's layers look from a node."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf


class Reach(NamedTuple):
    hops: int = 0  # Along incoming edges.
    # What looks at the whole graph, and what adds up its edges, each with the cure.
    whole: str | None = None
    total: str | None = None

    def beside(self, other: "Reach") -> "Reach":
        hops = max(self.hops, other.hops)
        return Reach(hops, self.whole or other.whole, self.total or other.total)

    def then(self, other: "Reach") -> "Reach":
        return self.beside(other)._replace(hops=self.hops + other.hops)


_NOTES: contextvars.ContextVar[dict[Any, Reach] | None] = contextvars.ContextVar(
    "keras_gdl_reach", default=None
)


@contextlib.contextmanager
def noting() -> Iterator[dict[Any, Reach]]:
    """Collects the reach of each layer that is traced, by the ops of its outputs."""
    notes: dict[Any, Reach] = {}
    token = _NOTES.set(notes)
    try:
        yield notes
    finally:
        _NOTES.reset(token)


def note(layer: Any, outputs: Any) -> None:
    if (notes := _NOTES.get()) is not None:
        for tensor in filter(tf.is_symbolic_tensor, tf.nest.flatten(outputs)):
            notes[tensor.op] = layer._reach()


def of_outputs(outputs: Sequence[tf.Tensor], notes: dict[Any, Reach]) -> Reach:
    """The longest chain of the noted layers that leads to one of a trace's outputs."""
    graph, reaches = outputs[0].graph, dict[Any, Reach]()
    for op in graph.get_operations():
        found = Reach()
        for tensor in op.inputs:
            found = found.beside(reaches[tensor.op])
        reaches[op] = found.then(notes.get(op, Reach()))
    result = Reach()
    for tensor in outputs:
        result = result.beside(reaches[tensor.op])
    # Layers inside a branch or a function of their own may lie anywhere on the chain.
    for op in notes.keys() - reaches.keys():
        result = result.then(notes[op])
    return result
