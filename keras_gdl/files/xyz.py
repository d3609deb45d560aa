"""A table with a point in each row. It has no specification, only habits."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from keras_gdl.files import text, xyz_header
from keras_gdl.files.contents import Contents, cloud_of_columns, unit_colors
from keras_gdl.files.xyz_header import COMMENT, NUMBER

_HEAD = 1000  # The first point is among so many lines.
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|mean|average):?")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


def read(stream: BinaryIO) -> Contents:
    # A spreadsheet's empty row is all separators.
    lines = text.lines(text.blocks(stream), padding=" ")
    lines = (line for line in lines if line[1].strip(' \t,;"\f\v'))
    layout, rows = xyz_header.parse(list(itertools.islice(lines, _HEAD)))
    table = _Table(layout, itertools.chain(rows, lines))
    names = layout.names
    columns = {n: functools.partial(table.named, n) for n in names if n}
    contents = cloud_of_columns(columns, [names[axis] for axis in layout.axes])
    if names[-1] == "column_6" and not any("text" in notes for notes in table.notes):
        # Six unnamed columns end in normals or in colours. The user knows which.
        def last_three() -> np.ndarray:
            return np.stack([columns[name]() for name in names[3:]], axis=1)

        lengths = np.linalg.norm(table.values[:, 3:], axis=1)
        if not ((np.abs(lengths - 1) > 0.01) & (lengths > 0)).any():
            contents.attributes["normals"] = last_three
        if (table.values[:, 3:] >= 0).all():
            contents.attributes["colors"] = lambda: unit_colors(last_three())
    return contents


class _Table:
    """Every cell's value. A column's faults are raised only when it is asked for."""

    def __init__(self, layout: xyz_header.Layout, rows: Iterator[text.Line]) -> None:
        self._layout, self._line = layout, (0, "")
        # For each column, the first line that has each kind of cell.
        self.notes: list[dict[str, text.Line]] = [{} for _ in layout.names]
        converters: Any = dict(enumerate(map(self._converter, self.notes)))
        try:
            self.values = np.loadtxt(
                self._texts(rows),
                [("", "f8", len(converters))],
                comments=None,
                delimiter=layout.separator,
                converters=converters,
                quotechar='"',
                ndmin=1,
            )["f0"]
        except ValueError as error:
            width = len(xyz_header.cells(self._line[1], layout.separator))
            if width == len(converters):
                raise ValueError(f"it is damaged: {error}") from error
            fault = f"has {width} columns, not {len(converters)}"
            raise text.refusal(self._line, fault) from None
        for notes in self.notes:
            if "quote" in notes:
                raise text.refusal(notes["quote"], "is within an earlier row's quotes")
        if any(
            map(_TOTAL.fullmatch, xyz_header.cells(self._line[1], layout.separator))
        ):
            raise text.refusal(
                self._line, "sums up the table, and is no point. Delete it"
            )
        if layout.points is not None and self._promised != len(self.values):
            raise ValueError(
                f"its count promises {self._promised:,} points, and "
                f"{len(self.values):,} follow"
            )

    def named(self, name: str) -> np.ndarray:
        if self._layout.names.count(name) > 1:
            raise ValueError(f"its header has the name {name!r} twice")
        index = self._layout.names.index(name)
        if line := self.notes[index].get("text"):
            raise text.refusal(line, f"has text in the column {name!r}, and no number")
        # The coordinates show which mark the file's decimals take.
        marks: dict[str, text.Line] = {}
        for column in (*self._layout.axes, index):
            marks |= self.notes[column]
        comma = marks.get("comma") or marks.get("unclear comma")
        if comma and ("point" in marks or "comma" not in marks):
            raise text.refusal(
                comma,
                "has a comma that may mark decimals or thousands. Decimals take a "
                "point throughout, and thousands no mark",
            )
        return self.values[:, index]

    def _texts(self, rows: Iterator[text.Line]) -> Iterator[str]:
        """NumPy takes a line at a time, so `_line` is the one that it is parsing."""
        self._promised, taken = self._layout.points, 0
        for line in rows:
            # A PTS file has a count before each of its scans.
            if taken == self._promised and xyz_header.COUNT.fullmatch(line[1]):
                self._promised += int(line[1].strip(",;\t"))
            elif "#" not in line[1] or not COMMENT.match(line[1]):
                self._line, taken = line, taken + 1
                yield line[1] + "\n"

    def _converter(self, notes: dict[str, text.Line]) -> Callable[[str], float]:
        def value(cell: str) -> float:
            if "point" not in notes and "." in cell:
                notes["point"] = self._line
            if "_" not in cell:  # Python would allow 1_0.
                try:
                    return float(cell)
                except ValueError:
                    pass
            if "," in cell and NUMBER.fullmatch(cell.strip()):
                is_clear = self._layout.separator == ";" or not _THOUSANDS.fullmatch(
                    cell
                )
                notes.setdefault("comma" if is_clear else "unclear comma", self._line)
                return float(cell.replace(",", "."))
            # A note may have several lines, but a stray quote would swallow points.
            if "\n" in cell and any(map(xyz_header.separators, cell.split("\n")[1:])):
                notes.setdefault("quote", self._line)
            if cell.strip():
                notes.setdefault("text", self._line)
            return math.nan

        return value
