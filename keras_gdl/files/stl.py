"""STL, as text or binary. It lists each triangle's corners, and no vertices."""

import io
from typing import BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import Contents, require_bytes
from keras_gdl.files.welding import weld

_HEADER = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")])
_KEYWORDS = ("vertex", "facet", "outer", "endloop", "endfacet")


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
    positions, corners = weld(points, sizes)
    return Contents(positions, corners, sizes)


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
    points, loop_ends = [np.empty((0, 3))], [np.zeros(1, np.int64)]
    count, is_closed = 0, False
    blocks = text.lines_of(text.blocks(stream))
    for corners, ends, closes in text.in_threads(_parse, blocks):
        points.append(corners)
        loop_ends.append(count + ends)
        count, is_closed = count + len(corners), closes
    if not is_closed:
        raise ValueError("it is truncated, or no STL file: `endsolid` is missing")
    sizes = np.diff(np.concatenate(loop_ends))
    sizes = sizes[sizes > 0]
    if (sizes < 3).any():
        raise ValueError(f"its facet {(sizes < 3).argmax()} has fewer than 3 corners")
    return np.concatenate(points), sizes


def _parse(lines: text.Lines) -> tuple[np.ndarray, np.ndarray, bool]:
    """The corners, how many precede each end of a loop, and if `endsolid` is last."""
    kinds = {word: lines.begin_with(word, any_case=True) for word in _KEYWORDS}
    # A line that holds more than its own statement would hide a corner.
    is_known = kinds["vertex"].copy()
    is_known |= kinds["facet"] & (lines.widths <= 5)
    is_known |= kinds["outer"] & (lines.widths <= 2)
    is_known |= (kinds["endloop"] | kinds["endfacet"]) & (lines.widths == 1)
    is_closed = False
    for index in np.flatnonzero(~is_known).tolist():
        line = "".join(lines.line(index).lower().split())
        is_closed = index == len(lines) - 1 and line.startswith("endsolid")
        is_name = line.startswith(("solid", "endsolid", "color"))
        if not ((is_name and "endloop" not in line) or line in _KEYWORDS[3:]):
            fault = "is cut short, or no statement of STL"
            lines.refuse(np.arange(len(lines)) == index, fault)
    vertices = lines[kinds["vertex"]]
    vertices.refuse(vertices.widths != 4, "must have three numbers")
    ends = np.cumsum(kinds["vertex"])[~kinds["vertex"]]
    corners = vertices.after("vertex").numbers().reshape(-1, 3)
    return corners, ends[np.diff(ends, prepend=-1) > 0], is_closed
