"""STL, as text or binary. It lists each triangle's corners, and no vertices."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import Contents, require_bytes
from keras_gdl.files.welding import weld

_HEADER = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")])
# The other statements. A line that holds more than its own would hide a corner.
_PLAIN = {"outer loop", "endloop", "endfacet"}
_STATEMENT = re.compile(
    r"facet(?:\s+\S+){0,4}|outer(?:\s+\S+)?|end\s*(?:loop|facet)"
    r"|(?!.*endloop)(?:solid|end\s*solid|color).*"
)


def read(stream: BinaryIO) -> Contents:
    header = stream.read(_HEADER)
    count = int.from_bytes(header[80:], "little")
    present = stream.seek(0, io.SEEK_END) - _HEADER
    # A binary file may begin with "solid" too, but no text holds a zero byte.
    is_binary = b"\0" in header or present == count * _TRIANGLE.itemsize
    if is_binary and not header.startswith((b"\xff\xfes\0", b"\xfe\xff\0s")):  # UTF-16.
        stream.seek(_HEADER)
        points, sizes = _binary(stream, count, present), np.full(count, 3)
    else:
        stream.seek(0)
        points, sizes = _text(stream)
    firsts, corners = weld(points, slice(None), sizes)
    return Contents(points[firsts], corners, sizes)


def _binary(stream: BinaryIO, count: int, present: int) -> np.ndarray:
    size = count * _TRIANGLE.itemsize
    require_bytes(
        f"the header and {count:,} triangles", _HEADER + size, _HEADER + present
    )
    triangles = np.frombuffer(stream.read(size), _TRIANGLE)
    if present - size >= _TRIANGLE.itemsize and stream.read().strip(b"\0 \r\n"):
        raise ValueError(
            f"its header promises {count:,} triangles, but it holds "
            f"{present // _TRIANGLE.itemsize:,}"
        )
    return triangles["corners"].reshape(-1, 3)


def _text(stream: BinaryIO) -> tuple[np.ndarray, np.ndarray]:
    sizes: list[int] = []

    def vertices() -> Iterator[text.Line]:
        size, line = 0, ""
        for number, line in text.lines(map(str.lower, text.blocks(stream))):
            if line.startswith(("vertex ", "vertex\t")):
                size += 1
                yield number, line
            elif line not in _PLAIN and not _STATEMENT.fullmatch(line):
                fault = "is cut short, or no statement of STL"
                raise text.refusal((number, line), fault)
            elif size:
                sizes.append(size)
                size = 0
        if not re.match(r"end\s*solid", line):
            raise ValueError("it is truncated, or no STL file: `endsolid` is missing")

    points = [np.empty(0)]
    for chunk in text.chunks(vertices()):
        values, widths = text.numbers(chunk, "vertex")
        text.require(chunk, widths == 3, "must have three numbers")
        points.append(values)
    if min(sizes, default=3) < 3:
        raise ValueError(f"its facet {np.argmin(sizes)} has fewer than 3 corners")
    return np.concatenate(points).reshape(-1, 3), np.array(sizes, np.int64)
