"""XYZ: a table with a point in each row. It has no specification, only habits."""

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import Contents, cloud_of_columns, unit_colors

_Line = tuple[int, str]  # With its number.
_CHUNK = 1 << 12


def read(stream: BinaryIO) -> Contents:
    remark = _last_remark(stream)
    lines = _lines(stream)
    head = list(itertools.islice(lines, 4))
    # The number of points may stand alone, before or after a header.
    counts = [row for row in head[:2] if re.fullmatch(r"[0-9]{1,18}", row[1])][:1]
    head = [row for row in head if row not in counts]
    promised = int(counts[0][1]) if counts else None
    has_header = bool(head) and not _begins_with_number(head[0][1])
    if len(head) == has_header:
        raise ValueError("it has no vertices")
    rows = itertools.chain(head[has_header:], lines)
    number, line = head[has_header]
    delimiter = _delimiter(line, head[0][1] if has_header else "")
    first = _cells(_with_points(line, delimiter), delimiter)
    if promised is not None and re.match(r"[A-Z][a-z]?\s", line):
        raise ValueError("it is a molecule in chemistry's XYZ, which isn't supported")
    if len(first) < 3:
        raise ValueError(f"its line {number}: {line[:60]!r} has fewer than 3 columns")
    names = _names(head[0][1], len(first), delimiter) if has_header else []
    if not has_header and len(first) > 3:
        with contextlib.suppress(ValueError):  # It may be any other comment.
            names = _names(re.sub(r"[\s,;]+", " ", remark).strip(), len(first), None)
    names = names or ["x", "y", "z", *(f"column_{n}" for n in range(4, len(first) + 1))]
    # Text that no coordinate needs is passed over.
    kinds = [
        "f8" if name.lower() in ("x", "y", "z") or _is_number(cell) else "U1"
        for name, cell in zip(names, first, strict=True)
    ]
    chunks = iter(lambda: list(itertools.islice(rows, _CHUNK)), [])
    table = np.concatenate([_parse(chunk, kinds, delimiter) for chunk in chunks])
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
    if names[-1] == "column_6" and kinds == ["f8"] * 6:
        _name_last_three(contents, np.stack([table[n] for n in "345"], axis=1))
    return contents


def _last_remark(stream: BinaryIO) -> str:
    """The comment just above the table, where `np.savetxt` puts its header."""
    lines = stream.read(1 << 16).decode("utf-8-sig", errors="replace").splitlines()
    stream.seek(0)
    above = itertools.takewhile(
        lambda x: x[0] == "#", filter(None, map(str.strip, lines))
    )
    return ["", *above][-1].lstrip("#")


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


def _begins_with_number(line: str) -> bool:
    return bool(re.match(r'(?i)[\s",;]*([-+.\d]|(nan|inf|infinity)\b)', line))


def _delimiter(row: str, header: str) -> str | None:
    """None for any run of blanks."""
    row = re.sub(r'"[^"]*"', '""', row)
    if ";" in row:
        return ";"
    # Tabs may also just line up the columns.
    cells = [cell.split() for cell in row.split("\t")]
    is_table = all(cells) or row.count("\t") == header.count("\t")
    if (
        len(cells) > 2
        and is_table
        and not any(c[1:] and _is_number(c[0]) for c in cells)
    ):
        is_listed = all(cell[-1].endswith(",") for cell in cells[:-1] if cell)
        return "," if is_listed else "\t"
    return "," if "," in row else None


def _with_points(line: str, delimiter: str | None) -> str:
    """Spreadsheets part cells by semicolons where decimals take a comma."""
    return line.replace(",", ".") if delimiter == ";" and "." not in line else line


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


def _names(header: str, count: int, delimiter: str | None) -> list[str]:
    """The header's, or none where there are just three columns, by other names."""
    # CloudCompare begins it with two slashes. A unit may follow a coordinate's name.
    line = re.sub(r"(?i)\b([xyz]) *[(\[]\w+[)\]]", r"\1", header.lstrip("/"))
    names = _cells(line, delimiter)
    if {"x", "y", "z"} <= {name.lower() for name in names} and len(names) == count:
        if len({name.lower() for name in names}) < count:
            raise ValueError(f"its header row {line[:60]!r} has a name twice")
        return names
    is_moved = any(
        name.lower() in set("xyz") - set("xyz"[n : n + 1])
        for n, name in enumerate(names)
    )
    # A first point that is mistyped must not pass for a header.
    if count == 3 and not is_moved and not re.search(r"\b\d", line):
        return []
    raise ValueError(
        f"its header row {line[:60]!r} must name each of the {count} columns, with "
        "x, y and z among them"
    )


def _parse(rows: list[_Line], kinds: list[str], delimiter: str | None) -> np.ndarray:
    lines = [_with_points(line, delimiter) for _, line in rows]
    dtype = np.dtype([(str(n), kind) for n, kind in enumerate(kinds)])
    # An empty cell is no number, as nan is. That takes a slower parser.
    or_nan: Any = {n: _number_or_nan for n, kind in enumerate(kinds) if kind == "f8"}
    # An open quote would swallow the next rows.
    if not any(line.count('"') % 2 for line in lines if '"' in line):
        for converters in (None, or_nan):
            with contextlib.suppress(ValueError):
                return np.loadtxt(
                    lines, dtype, None, delimiter, converters, quotechar='"', ndmin=1
                )
    if len(rows) > 1:
        _parse(rows[: len(rows) // 2], kinds, delimiter)
        _parse(rows[len(rows) // 2 :], kinds, delimiter)
    number, line = rows[0]
    count = len(_cells(line, delimiter))
    fault = f"has {count} columns, not {len(kinds)}"
    if count == len(kinds):
        fault = "has a cell that is no number"
        if re.search(r"\d,\d", line) and (
            delimiter != "," or re.search(r"\d\s+-?\d", line)
        ):
            fault += ". Decimals take a point, not a comma"
    raise ValueError(f"its line {number}: {line[:60]!r} {fault}")


def _number_or_nan(cell: str) -> float:
    return float(cell.strip().replace("_", "?") or "nan")  # Python would allow 1_0.


def _name_last_three(contents: Contents, values: np.ndarray) -> None:
    """Six unnamed columns end in normals or in colours. The user knows which."""
    lengths = np.linalg.norm(values, axis=1)
    if not ((np.abs(lengths - 1) > 0.01) & (lengths > 0)).any():
        contents.attributes["normals"] = lambda: values
    if (values >= 0).all():
        contents.attributes["colors"] = lambda: unit_colors(values)
