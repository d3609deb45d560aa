"""What tf2onnx keeps of the bodies of loops."""

import contextlib
from collections.abc import Iterator

from tf2onnx import tf_loader
from tf2onnx.graph import Graph


@contextlib.contextmanager
def inside_another_conversion() -> Iterator[None]:
    """All bodies stand in one table, which each conversion empties."""
    bodies = dict(tf_loader._FUNCTIONS)
    try:
        yield
    finally:
        for name, body in bodies.items():
            tf_loader.set_function(name, body)


def read_from_outer_scope(body: Graph, name: str) -> None:
    """Takes an input out of a loop's variables, as is done for a tensor array."""
    body.ta_reads.append(name)
