"""The calls that are under way in this thread."""

import inspect
from collections.abc import Iterator
from types import FrameType


def frames_in(*modules: str) -> Iterator[FrameType]:
    """Those in modules whose names start so, innermost first."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(modules):
            yield frame
        frame = frame.f_back
