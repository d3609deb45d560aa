"""Geomview's OFF, with the prefixes ST, C, N, 4 and n."""

import re
from typing import BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import Contents, integers, ranges, unit_colors


def read(stream: BinaryIO) -> Contents:
    if re.search(rb"(?m)^[^#\r\n]*OFF\s+BINARY", stream.read(1024)):
        raise ValueError("it is BINARY OFF, which isn't supported. Save it as text")
    stream.seek(0)
    rows = text.Rows(stream)
    prefix, dimensions, num_vertices, num_faces, num_edges = _header(rows)
    contents = _vertices(rows, num_vertices, dimensions, prefix)
    blocks = text.in_threads(_faces, rows.take(num_faces, "faces"))
    parts = zip((contents.corners, contents.sizes), *blocks, strict=True)
    contents.corners, contents.sizes = map(np.concatenate, parts)
    # Most writers only count the edges, but some list them.
    if num_edges and (rest := rows.peek()) and rest.widths[0] == 2:
        values, widths = rows.numbers(num_edges, "edges")
        if (widths != 2).any():
            raise ValueError("it is damaged: each edge must be two vertices")
        contents.edges = integers("a vertex's number", values).reshape(-1, 2)
    rows.finish()
    return contents


def _faces(lines: text.Lines) -> tuple[np.ndarray, np.ndarray]:
    """Their corners and sizes."""
    values = lines.numbers()
    firsts = np.cumsum(lines.widths) - lines.widths
    sizes = integers("a face's size", values[firsts])
    lines.refuse((sizes < 0) | (sizes >= lines.widths), "is cut short")
    # A colour of up to four numbers may follow.
    lines.refuse(lines.widths > sizes + 5, "holds more than a face and its colour")
    return integers("a vertex's number", values[ranges(firsts + 1, sizes)]), sizes


def _header(rows: text.Rows) -> tuple[str, int, int, int, int]:
    def next_line() -> str:
        if not rows.peek():
            raise ValueError(
                "it is truncated: the numbers of vertices and faces are missing"
            )
        return next(rows.take(1, "lines")).line(0)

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
    num_edges = int(words[2]) if words[2:] and words[2].isdecimal() else 0
    vertices, faces = text.count("vertices", words[0]), text.count("faces", words[1])
    return prefix, dimensions, vertices, faces, num_edges


def _vertices(rows: text.Rows, count: int, dimensions: int, prefix: str) -> Contents:
    """A row is a position, then a normal, a colour and texture coordinates."""
    values, widths = rows.numbers(count, "vertices")
    normal = dimensions + ("4" in prefix)
    color = normal + dimensions * ("N" in prefix)
    # A colour may be left out, or be one index into a palette.
    wrong = (widths < color) | (widths != widths[:1]) & ("C" not in prefix)
    if wrong.any():
        row = wrong.argmax()
        raise ValueError(
            f"it is truncated or damaged: vertex {row} has {widths[row]} numbers, not "
            f"{max(color, widths[0])}"
        )
    firsts = (np.cumsum(widths) - widths)[:, None]

    def columns(first: int, number: int) -> np.ndarray:
        return values[firsts + np.arange(first, first + number)].astype(
            float, copy=False
        )

    contents = Contents(columns(0, dimensions))
    if "4" in prefix:
        contents.positions /= columns(dimensions, 1)
    if "N" in prefix:
        contents.attributes["normals"] = lambda: columns(normal, dimensions)
    if "C" in prefix and (widths >= color + 3 + 2 * ("ST" in prefix)).all():
        # Levels may all be 0 or 1, beside an opacity of 255.
        channels = 4 if (widths >= color + 4 + 2 * ("ST" in prefix)).all() else 3
        contents.attributes["colors"] = lambda: unit_colors(columns(color, channels))[
            :, :3
        ]
    return contents
