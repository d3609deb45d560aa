"""Wavefront OBJ."""

import functools
import re
import warnings
from collections.abc import Iterator
from typing import BinaryIO, Self

import numpy as np

from keras_gdl.files import numerals, text
from keras_gdl.files.contents import Contents, integers, segments, unit_colors

_GEOMETRY = ("v", "vn", "f", "fo", "l")
# `p` marks vertices as points, and every vertex is kept anyway.
_HARMLESS = (
    *("vt", "g", "o", "s", "usemtl", "p", "vp", "mg", "mtllib", "usemap", "maplib"),
    *("bevel", "c_interp", "d_interp", "lod", "shadow_obj", "trace_obj"),
    *("ctech", "stech"),
)
_FREE_FORM = ("cstype", "curv", "curv2", "surf", "bzp", "bsp", "cdc", "cdp")
# A statement with the lines that backslashes add to it. A line that begins a statement
# is never added: names and paths end in backslashes too.
_CONTINUED = re.compile(
    rb"^(?:[^\n]*\\[ \t]*\n\s*+(?!(?:%b)\s))+[^\n]*"
    % "|".join(_GEOMETRY + _HARMLESS + _FREE_FORM).encode(),
    re.MULTILINE,
)
_SLASH, _SPACE = b"/ "


def read(stream: BinaryIO) -> Contents:
    file = _File()
    blocks = map(file.count, text.lines_of(_joined(text.blocks(stream))))
    for part in text.in_threads(lambda block: _File().add(*block), blocks):
        file.extend(part)
    return file.contents()


def _joined(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Puts each statement on one line. Empty ones follow, to keep the numbering."""

    def join(match: re.Match[bytes]) -> bytes:
        return re.sub(rb"\\[ \t]*\n\s*", b" ", match[0]) + b"\n" * match[0].count(b"\n")

    def finish(held: list[bytes]) -> bytes:
        whole = b"".join(held)
        if b"\\" not in whole:
            return whole
        return re.sub(rb"\\[ \t]*\n", b"\n", _CONTINUED.sub(join, whole))

    held: list[bytes] = []
    for block in blocks:
        held.append(block)
        if block.rstrip()[-1:] not in (b"\\", b""):
            yield finish(held)
            held = []
    yield finish(held)


class _File:
    """The arrays of one block, or of all so far."""

    def __init__(self) -> None:
        none = np.empty(0, np.int64)
        self.positions, self.colors = [np.empty((0, 3))], [np.empty((0, 3))]
        self.corners, self.sizes = [none], [none]
        self.edges = [none.reshape(0, 2)]
        self.normals: list[text.Lines] = []  # Parsed if they are asked for.
        self.normal_pairs = [none.reshape(0, 2)]  # A corner's vertex and normal.
        self.num_vertices = self.num_normals = 0
        self.unknown: str | None = None

    def count(
        self, lines: text.Lines
    ) -> tuple[text.Lines, dict[str, np.ndarray], np.ndarray]:
        """The arguments of `add`. Only this step must take the blocks in order."""
        kinds = {word: lines.begin_with(word) for word in _GEOMETRY}
        # A negative index counts back from the latest vertex or normal.
        seen = np.cumsum([kinds["v"], kinds["vn"]], axis=1)
        seen += [[self.num_vertices], [self.num_normals]]
        self.num_vertices, self.num_normals = seen[:, -1].tolist()
        return lines, kinds, seen

    def add(
        self, lines: text.Lines, kinds: dict[str, np.ndarray], seen: np.ndarray
    ) -> Self:
        self._check_others(lines[~np.any(list(kinds.values()), axis=0)])
        self._add_vertices(lines[kinds["v"]])
        if kinds["vn"].any():
            self.normals.append(lines[kinds["vn"]])
        for word in ("f", "fo", "l"):
            if kinds[word].any():
                self._add_elements(word, lines[kinds[word]], seen[:, kinds[word]])
        return self

    def extend(self, later: "_File") -> None:
        for name, parts in vars(later).items():
            if isinstance(parts, list):
                getattr(self, name).extend(parts)
        self.unknown = self.unknown or later.unknown

    def contents(self) -> Contents:
        corners, sizes = np.concatenate(self.corners), np.concatenate(self.sizes)
        edges, positions = np.concatenate(self.edges), np.concatenate(self.positions)
        for name, indices in (("face", corners), ("line", edges)):
            if (last := int(indices.max(initial=-1)) + 1) > len(positions):
                raise ValueError(
                    f"a {name} has vertex {last}, but there are {len(positions)}"
                )
        if self.unknown and len(positions):
            warnings.warn(
                f"OBJ has no statement {self.unknown!r}, so such lines are left out.",
                stacklevel=5,
            )
        contents = Contents(
            positions, corners, sizes, edges, in_order=(sizes != 4).any()
        )
        if sum(map(len, colors := self.colors)) == len(positions):
            contents.attributes["colors"] = lambda: unit_colors(np.concatenate(colors))
        is_used = any(map(len, self.normal_pairs))
        if self.normals and (is_used or self.num_normals == len(positions)):
            contents.attributes["normals"] = functools.partial(
                _vertex_normals, self.normals, self.normal_pairs, len(positions)
            )
        return contents

    def _add_vertices(self, lines: text.Lines) -> None:
        lines.refuse(lines.widths < 4, "is cut short")
        values, widths = lines.after("v").numbers(), lines.widths - 1
        firsts = np.cumsum(widths) - widths
        self.positions.append(values[firsts[:, None] + np.arange(3)])
        # A fourth number alone is a weight, which only curves use.
        self.colors.append(values[firsts[widths >= 6, None] + np.arange(3, 6)])

    def _add_elements(self, word: str, lines: text.Lines, seen: np.ndarray) -> None:
        lines.refuse(lines.widths < 3, "is cut short")
        sizes = lines.widths - 1
        corners, normals = _indices(lines.after(word))
        corners = _from_zero(corners, seen[0], sizes)
        if corners.min() < 0:
            lowest = np.minimum.reduceat(corners, np.cumsum(sizes) - sizes)
            lines.refuse(lowest < 0, "lies before vertex 1, the first")
        if word == "l":
            self.edges.append(segments(corners, sizes))
            return
        self.corners.append(corners)
        self.sizes.append(sizes)
        if normals is not None:
            pairs = np.stack([corners, _from_zero(normals, seen[1], sizes)], axis=1)
            pairs = pairs if normals.all() else pairs[normals != 0]
            self.normal_pairs.append(pairs.clip(-1, 2**31 - 1).astype(np.int32))

    def _check_others(self, lines: text.Lines) -> None:
        for word in _HARMLESS[:5]:  # Some files have these by the million.
            lines = lines[~lines.begin_with(word)] if lines else lines
        for index in range(len(lines)):
            word, *_ = lines.line(index).split() or [""]
            if word in _HARMLESS:
                continue
            if word in _FREE_FORM:
                fault = "begins a free-form curve or surface. Export it as a mesh"
            elif word == "call":
                fault = "includes another file. Export them as one"
            elif re.match(r"(?i)\W*(\d|(v|f|l)(?![a-z_]))", word):
                fault = "is damaged: a statement such as `v` or `f` must begin it"
            else:
                self.unknown = self.unknown or word[:60]
                continue
            lines.refuse(np.arange(len(lines)) == index, fault)


def _indices(lines: text.Lines) -> tuple[np.ndarray, np.ndarray | None]:
    """The `v` of each `v/vt/vn`, and if any has one, the `vn` or else 0."""
    is_slash = lines.text == _SLASH
    if not is_slash.any():
        return integers("a vertex's number", lines.numbers()), None
    parted = lines.text - is_slash * np.uint8(_SLASH - _SPACE)
    starts = np.flatnonzero(text.begins_word(parted))
    is_vertex = ~is_slash[starts - 1]
    try:
        values = integers("an index", numerals.parse(parted.tobytes(), len(starts)))
    except ValueError:
        values = None
    if values is None or is_vertex.sum() != lines.widths.sum():
        if len(lines) > 1:
            _indices(lines[: len(lines) // 2])
            _indices(lines[len(lines) // 2 :])
        lines.refuse(
            np.array([True]), "is damaged: corners are `v`, `v/vt` or `v/vt/vn`"
        )
    assert values is not None
    vertices = np.flatnonzero(is_vertex)
    lasts = np.append(vertices[1:], len(values)) - 1
    has_normal = (lasts - vertices == 2) | (lasts > vertices) & is_slash[
        starts[lasts] - 2
    ]
    return values[vertices], values[lasts] * has_normal if has_normal.any() else None


def _from_zero(indices: np.ndarray, seen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    if indices.min() >= 0:
        return indices - 1
    return np.where(indices < 0, indices + np.repeat(seen, sizes), indices - 1)


def _vertex_normals(
    blocks: list[text.Lines], pairs: list[np.ndarray], count: int
) -> np.ndarray:
    """Normals belong to corners. Where a vertex's differ, it takes their mean."""
    for lines in blocks:
        lines.refuse(lines.widths != 4, "must have three numbers")
    values = [lines.after("vn").numbers() for lines in blocks]
    normals = np.concatenate(values, dtype=np.float64).reshape(-1, 3)
    vertices, chosen = np.concatenate(pairs).T
    if len(chosen) == 0:
        return normals
    if chosen.min() < 0 or chosen.max() >= len(normals):
        raise ValueError(f"a face has a normal that isn't among its {len(normals)}")
    result, sums = np.zeros((2, count, 3))
    differs = np.zeros(count, bool)
    for axis in range(3):
        components = normals[chosen, axis]
        result[vertices, axis] = components
        differs[vertices[result[vertices, axis] != components]] = True
        sums[:, axis] = np.bincount(vertices, components, count)
    lengths = np.linalg.norm(sums[differs], axis=1, keepdims=True)
    result[differs] = sums[differs] / np.where(lengths > 0, lengths, 1)
    return result
