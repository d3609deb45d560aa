"""Wavefront OBJ."""

import collections
import functools
import re
import warnings
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import (
    Contents,
    integers,
    merged_normals,
    segments,
    unit_colors,
)

_GEOMETRY = ("v", "vn", "f", "fo", "l")
# `p` marks vertices as points, and every vertex is kept anyway.
_HARMLESS = (
    *("vt", "g", "o", "s", "usemtl", "p", "vp", "mg", "mtllib", "usemap", "maplib"),
    *("bevel", "c_interp", "d_interp", "lod", "shadow_obj", "trace_obj"),
    *("ctech", "stech"),
)
_FREE_FORM = ("cstype", "curv", "curv2", "surf", "bzp", "bsp", "cdc", "cdp")
_STATEMENTS = _GEOMETRY + _HARMLESS + _FREE_FORM
# A statement with the lines that backslashes add to it. A line that begins a statement
# is never added: names and paths end in backslashes too.
_CONTINUED = re.compile(
    rf"(?m)^(?:.*\\[ \t]*\n\s*+(?!(?:{'|'.join(_STATEMENTS)})\s))+.*"
)
# A corner is `v`, `v/vt`, `v//vn` or `v/vt/vn`.
_AFTER_VERTEX = re.compile(r"/[-+0-9/.eE]*")
_NORMAL = re.compile(r"[^\s/]+(?:/[^\s/]*/(\S*)|\S*)")

_Statements = dict[str, list[text.Line]]  # By their first word.


def read(stream: BinaryIO) -> Contents:
    none = np.empty(0, np.int64)
    positions, colors = [np.empty((0, 3))], [np.empty((0, 3))]
    corners, sizes, edges = [none], [none], [none.reshape(0, 2)]
    count, has_normals, unknown = 0, False, list[str]()
    for found in _statements(stream):
        unknown = [*unknown, *_unknown(found)][:1]
        has_normals |= bool(found["vn"])
        values, widths = text.numbers(found["v"], "v")
        text.require(found["v"], widths >= 3, "is cut short")
        firsts = np.cumsum(widths) - widths
        positions.append(values[firsts[:, None] + np.arange(3)])
        # A fourth number alone is a weight, which only curves use.
        colors.append(values[firsts[widths >= 6, None] + np.arange(3, 6)])
        indices, lengths = _vertices(found, "f", count)
        corners.append(indices)
        sizes.append(lengths)
        edges.append(segments(*_vertices(found, "l", count)))
        count += len(widths)
    join = np.concatenate
    contents = Contents(join(positions), join(corners), join(sizes), join(edges))
    contents.in_order = (contents.sizes != 4).any()
    for name, indices in (("face", contents.corners), ("line", contents.edges)):
        if (last := int(indices.max(initial=-1)) + 1) > count:
            raise ValueError(f"a {name} has vertex {last}, but there are {count}")
    if unknown and count:
        warnings.warn(
            f"OBJ has no statement {unknown[0]!r}, so such lines are left out.",
            stacklevel=4,
        )
    if sum(map(len, colors)) == count:
        contents.attributes["colors"] = lambda: unit_colors(join(colors))
    if has_normals:
        contents.attributes["normals"] = lambda: _normals(stream, contents)
    return contents


def _statements(stream: BinaryIO) -> Iterator[_Statements]:
    """The whole file, some lines at a time."""
    stream.seek(0)
    blocks = _joined(text.blocks(stream, has_comments=True))
    for chunk in text.chunks(text.lines(blocks)):
        found: _Statements = collections.defaultdict(list)
        for line in chunk:
            found[line[1].split(None, 1)[0]].append(line)
        if old_style := found.pop("fo", None):  # Another name for `f`.
            found["f"] = sorted(found["f"] + [(n, "f" + s[2:]) for n, s in old_style])
        yield found


def _joined(blocks: Iterator[str]) -> Iterator[str]:
    """Puts each statement on one line. Empty ones follow, to keep the numbering."""

    def join(match: re.Match[str]) -> str:
        return re.sub(r"\\[ \t]*\n\s*", " ", match[0]) + "\n" * match[0].count("\n")

    for block in blocks:
        while block.rstrip().endswith("\\") and (more := next(blocks, "")):
            block += more
        if "\\" in block:
            block = re.sub(r"\\[ \t]*\n", "\n", _CONTINUED.sub(join, block))
        yield block


def _unknown(found: _Statements) -> Iterator[str]:
    """The statements that can be left out. Those that hold geometry are refused."""
    for word, lines in found.items():
        if word in _FREE_FORM:
            fault = "begins a free-form curve or surface. Export it as a mesh"
        elif word == "call":
            fault = "includes another file. Export them as one"
        elif word in _STATEMENTS:
            continue
        elif re.match(r"(?i)\W*(\d|(v|f|l)(?![a-z_]))", word):
            fault = "is damaged: a statement such as `v` or `f` must begin it"
        else:
            yield word[:60]
            continue
        raise text.refusal(lines[0], fault)


def _vertices(
    found: _Statements, word: str, earlier: int
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of the faces or lines, end to end, and how many each has."""
    lines = found[word]
    values, sizes = text.numbers(lines, word, functools.partial(_AFTER_VERTEX.sub, ""))
    text.require(lines, sizes >= 2, "is cut short")
    indices = _from_zero(values, lines, sizes, found["v"], earlier)
    lowest = np.minimum.reduceat(indices, np.cumsum(sizes) - sizes)
    text.require(lines, lowest >= 0, "lies before vertex 1, the first")
    return indices, sizes


def _from_zero(
    values: np.ndarray,
    lines: list[text.Line],
    sizes: np.ndarray,
    targets: list[text.Line],
    earlier: int,
) -> np.ndarray:
    """A negative index counts back from the latest target above its line."""
    indices = integers("an index", values)
    if indices.min(initial=0) >= 0:
        return indices - 1
    seen = earlier + np.searchsorted([n for n, _ in targets], [n for n, _ in lines])
    return np.where(indices < 0, indices + np.repeat(seen, sizes), indices - 1)


def _normals(stream: BinaryIO, contents: Contents) -> np.ndarray:
    """Normals belong to corners. They take a second pass, as few users want them."""

    def normal_or_zero(corners: str) -> str:
        return " ".join(index or "0" for index in _NORMAL.findall(corners))

    parts, count = [], 0
    for found in _statements(stream):
        vectors, widths = text.numbers(found["vn"], "vn")
        text.require(found["vn"], widths == 3, "must have three numbers")
        values, sizes = text.numbers(found["f"], "f", normal_or_zero)
        indices = _from_zero(values, found["f"], sizes, found["vn"], count)
        parts.append((vectors.reshape(-1, 3), indices[values != 0], values != 0))
        count += len(widths)
    normals, chosen, has_one = map(np.concatenate, zip(*parts, strict=True))
    if len(chosen) == 0:
        if count != len(contents.positions):
            raise ValueError(f"its {count} normals belong to no face or vertex")
        return normals
    if chosen.min() < 0 or chosen.max() >= count:
        raise ValueError(f"a face has a normal that isn't among its {count}")
    vertices = contents.corners[has_one]
    return merged_normals(normals[chosen], vertices, len(contents.positions))
