"""XYZ: a table with a point in each row. It has no specification, only habits."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import Contents, cloud_of_columns, unit_colors

_Line = tuple[int, str]  # With its number.
_CHUNK = 1 << 12


def read(stream: BinaryIO) -> Contents:
    lines = _lines(stream)
    head = list(itertools.islice(lines, 3))
    promised = None
    if head and re.fullmatch(r"[0-9]{1,18}", head[0][1]):
        promised = int(head.pop(0)[1])
    if not head:
        raise ValueError("it has no vertices")
    delimiter = next((mark for mark in ";\t," if mark in head[-1][1]), None)
    # Tabs may only line up the columns.
    if delimiter == "\t" and not _is_table(head[-1][1], "\t"):
        delimiter = "," if "," in head[-1][1] else None
    names = _cells(head[0][1], delimiter)
    has_header = not any(map(_is_number, names[:3])) and not re.match(
        r"[-+.\d]", names[0]
    )
    rows = itertools.chain(head[has_header:], lines)
    if len(head) == has_header:
        raise ValueError("it has no vertices")
    number, line = head[has_header]
    first = _cells(line, delimiter)
    if promised is not None and re.match(r"[A-Z][a-z]?\s", line):
        raise ValueError("it is a molecule in chemistry's XYZ, which isn't supported")
    if len(first) < 3:
        raise ValueError(f"its line {number}: {line[:60]!r} has fewer than 3 columns")
    names = _names(head[0], len(first), delimiter) if has_header else []
    names = names or ["x", "y", "z", *(f"column_{n}" for n in range(4, len(first) + 1))]
    # Text that no coordinate needs is passed over.
    kinds = [
        "f8" if name.lower() in ("x", "y", "z") or _is_number(cell) else "U1"
        for name, cell in zip(names, first, strict=True)
    ]
    dtype = np.dtype([(str(n), kind) for n, kind in enumerate(kinds)])
    chunks = iter(lambda: list(itertools.islice(rows, _CHUNK)), [])
    table = np.concatenate([_parse(chunk, dtype, delimiter) for chunk in chunks])
    if promised not in (None, len(table)):
        raise ValueError(
            f"its first line promises {promised:,} points, and {len(table):,} follow"
        )
    contents = cloud_of_columns(
        {
            name: functools.partial(table.__getitem__, str(n))
            for n, name in enumerate(names)
            if kinds[n] == "f8"
        }
    )
    if not has_header and kinds == ["f8"] * 6:
        _name_last_three(contents, np.stack([table[n] for n in "345"], axis=1))
    return contents


def _lines(stream: BinaryIO) -> Iterator[_Line]:
    lines = (
        line
        for block in text.blocks(stream)
        for line in block.decode()[:-1].split("\n")
    )
    # A spreadsheet's empty row is all separators.
    return (
        (n, line.strip(" "))
        for n, line in enumerate(lines, 1)
        if line.strip(' \t,;"\f\v')
    )


def _is_table(line: str, delimiter: str) -> bool:
    cells = [cell.strip() for cell in line.split(delimiter)]
    return all(cells) and not any(
        _is_number(cell.split()[0]) and " " in cell for cell in cells
    )


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)] or [""]
    return [
        cell.strip() for cell in next(csv.reader([line[:65536]], delimiter=delimiter))
    ]


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _names(header: _Line, count: int, delimiter: str | None) -> list[str]:
    """The header's, or none where there are just three columns, by other names."""
    # CloudCompare begins it with two slashes. A unit may follow a coordinate's name.
    line = re.sub(r"(?i)\b([xyz]) *[(\[]\w+[)\]]", r"\1", header[1].lstrip("/"))
    names = _cells(line, delimiter)
    if {"x", "y", "z"} <= {name.lower() for name in names} and len(names) == count:
        if len({name.lower() for name in names}) < count:
            raise ValueError(f"its header row {line[:60]!r} has a name twice")
        return names
    if count == 3 and not {"x", "y", "z"} & {name.lower() for name in names[3:]}:
        return []
    raise ValueError(
        f"its header row {line[:60]!r} must name each of the {count} columns, with "
        "x, y and z among them"
    )


def _parse(rows: list[_Line], dtype: np.dtype, delimiter: str | None) -> np.ndarray:
    lines = [line for _, line in rows]
    try:
        if any(line.count('"') % 2 for line in lines if '"' in line):
            raise ValueError("A quote would swallow the next rows.")
        return np.loadtxt(lines, dtype, None, delimiter, quotechar='"', ndmin=1)
    except ValueError:
        if len(rows) > 1:
            _parse(rows[: len(rows) // 2], dtype, delimiter)
            _parse(rows[len(rows) // 2 :], dtype, delimiter)
    number, line = rows[0]
    count = len(_cells(line, delimiter))
    fault = f"has {count} columns, not {len(dtype)}"
    if count == len(dtype):
        fault = "has a cell that is no number"
        if re.search(r"\d,\d", line) and (delimiter != "," or " " in line):
            fault += ". Decimals take a point, not a comma"
    raise ValueError(f"its line {number}: {line[:60]!r} {fault}")


def _name_last_three(contents: Contents, values: np.ndarray) -> None:
    """Six unnamed columns end in normals or in colours. The user knows which."""
    lengths = np.linalg.norm(values, axis=1)
    if not ((np.abs(lengths - 1) > 0.01) & (lengths > 0)).any():
        contents.attributes["normals"] = lambda: values
    if (values >= 0).all():
        contents.attributes["colors"] = lambda: unit_colors(values)
