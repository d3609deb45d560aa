"""Geomview's OFF, with the prefixes ST, C, N, 4 and n."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import Contents, integers, ranges, unit_colors


def read(stream: BinaryIO) -> Contents:
    if re.search(rb"(?m)^[^#\r\n]*OFF\s+BINARY", stream.read(1024)):
        raise ValueError("it is BINARY OFF, which isn't supported. Save it as text")
    stream.seek(0)
    rows = text.lines(text.blocks(stream, has_comments=True))
    prefix, dimensions, num_vertices, num_faces, num_edges = _header(rows)
    values, widths = text.numbers(rows)
    least = dimensions * (1 + ("N" in prefix)) + ("4" in prefix)
    # The number of edges may be left out, or stand on a line of its own.
    if num_edges is None and least > 1 and widths[:1].tolist() == [1]:
        num_edges, values, widths = values[0], values[1:], widths[1:]
    lengths, rest = _records(widths, np.full(len(widths), least), num_vertices)
    text.require_count("vertices", num_vertices, len(lengths))
    # A colour may be left out, or be one index into a palette. But where a vertex takes
    # several lines, only equal lengths show that none has lost a number.
    may_vary = "C" in prefix and len(widths) - len(rest) == num_vertices
    wrong = (lengths < least) | (lengths != lengths[:1]) & (not may_vary)
    if wrong.any():
        raise ValueError(
            f"it is truncated or damaged: vertex {wrong.argmax()} has "
            f"{lengths[wrong.argmax()]} numbers, not {max(least, lengths[0])}"
        )
    contents = _vertices(values, lengths, dimensions, prefix)
    values = values[lengths.sum() :]

    lengths, widths = _records(rest, values[np.cumsum(rest) - rest] + 1, num_faces)
    text.require_count("faces", num_faces, len(lengths))
    firsts = np.cumsum(lengths) - lengths
    sizes = contents.sizes = integers("a face's size", values[firsts])
    # A colour of up to four numbers may follow.
    for wrong, fault in (
        ((sizes < 0) | (sizes >= lengths), "is cut short"),
        (lengths > sizes + 5, "holds more than a face and its colour"),
    ):
        if wrong.any():
            raise ValueError(f"its face {wrong.argmax()} {fault}")
    contents.corners = integers("a vertex's number", values[ranges(firsts + 1, sizes)])

    # Most writers only count the edges, but some list them.
    if len(widths) and (len(widths) != num_edges or (widths != 2).any()):
        raise ValueError(
            f"it has {len(widths):,} lines more than the header's vertices and faces, "
            "and they aren't its edges"
        )
    edges = values[lengths.sum() :].reshape(-1, 2)
    contents.edges = integers("a vertex's number", edges)
    return contents


def _records(
    widths: np.ndarray, needed: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The lengths of up to `count` vertices or faces, and the other lines' widths.

    One that begins on line `i` runs to the end of the line that has its `needed[i]`-th
    number, since a colour may follow.
    """
    ends, is_last = np.cumsum(widths), np.ones(len(widths), bool)
    last, joined = -1, 0
    for line in np.flatnonzero(widths < needed).tolist():
        if line > last and line - joined < count:
            end = ends[line] - widths[line] + int(min(needed[line], ends[-1]))
            last = min(int(ends.searchsorted(end)), len(widths) - 1)
            is_last[line:last] = False
            joined += last - line
    lengths = np.diff(ends[is_last][:count], prepend=0)
    return lengths, widths[len(lengths) + joined :]


def _header(rows: Iterator[text.Line]) -> tuple[str, int, int, int, int | None]:
    def next_line() -> str:
        if (line := next(rows, None)) is None:
            raise ValueError(
                "it is truncated: the numbers of vertices and faces are missing"
            )
        return line[1]

    # ModelNet's files have the counts on the first line, with no space before them.
    # The keyword may also be left out.
    pattern = r"((?:ST)?(?:C?N?|NC)4?n?)OFF(.*)|(\d+\s+\d+\s+\d+)"
    keyword = re.fullmatch(pattern, next_line())
    if keyword is None:
        raise ValueError("it doesn't begin with OFF")
    prefix, words = keyword[1] or "", (keyword[2] or keyword[3] or "").split()
    while len(words) < 2 + ("n" in prefix):
        words += next_line().split()
    dimensions = text.count("dimensions", words.pop(0)) if "n" in prefix else 3
    if len(words) > 3 or not 0 < dimensions <= 1024:
        raise ValueError(
            "its header must give the numbers of vertices, faces and edges alone, in 1 "
            "to 1024 dimensions"
        )
    num_edges = (int(words[2]) if words[2].isdecimal() else 0) if words[2:] else None
    vertices, faces = text.count("vertices", words[0]), text.count("faces", words[1])
    return prefix, dimensions, vertices, faces, num_edges


def _vertices(
    values: np.ndarray, widths: np.ndarray, dimensions: int, prefix: str
) -> Contents:
    """A row is a position, then a normal, a colour and texture coordinates."""
    normal = dimensions + ("4" in prefix)
    color = normal + dimensions * ("N" in prefix)
    firsts = (np.cumsum(widths) - widths)[:, None]

    def columns(first: int, number: int) -> np.ndarray:
        return values[firsts + np.arange(first, first + number)]

    contents = Contents(columns(0, dimensions))
    if "4" in prefix:
        contents.positions /= columns(dimensions, 1)
    if "N" in prefix:
        contents.attributes["normals"] = lambda: columns(normal, dimensions)
    if "C" in prefix and (widths >= color + 3 + 2 * ("ST" in prefix)).all():
        # Levels may all be 0 or 1, beside an opacity of 255.
        size = 4 if (widths >= color + 4 + 2 * ("ST" in prefix)).all() else 3
        contents.attributes["colors"] = lambda: unit_colors(columns(color, size))[:, :3]
    return contents
