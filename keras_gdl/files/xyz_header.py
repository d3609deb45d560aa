"""What the first lines of a table of points say: its separator, names and count."""

import re
from typing import NamedTuple

import numpy as np

from keras_gdl.files import text

# A spreadsheet's `#N/A` and a colour's `#ff0000` are cells, so a blank must follow.
COMMENT = re.compile(r"\s*#+(?: |$)")
COUNT = re.compile(r"[0-9]{1,18}[,;\t]*")
NUMBER = re.compile(
    r"(?i)[-+]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)"
)

_SEPARATORS = (";", "\t", ",", None)  # None is any run of blanks.
_UNIT = r" *[(\[][^()\[\],;\t]*[)\]]"
_POSITION = "(?:points?|pos|position|coords?|coordinates?|vertex|utm)"
# The names of x, y and z, without case, units or punctuation. Earlier ones prevail.
_NAMES = [
    ("x", "y", "z"),
    tuple(
        f"{_POSITION}[{axis}{n}]|{axis}(?:{_POSITION}|[cm]?m|ft)"
        for n, axis in enumerate("xyz")
    ),
    ("east(?:ing)?", "north(?:ing)?", "elev(?:ation)?"),
    ("long?|lng|longitude", "lat(?:itude)?", "alt(?:itude)?"),
    ("e", "n", "h|height|up"),
]


class Layout(NamedTuple):
    separator: str | None
    names: list[str]
    axes: list[int]  # The columns of x, y and z.
    points: int | None  # How many the file promises.


def parse(head: list[text.Line]) -> tuple[Layout, list[text.Line]]:
    """Also returns the lines of `head` that belong to the table."""
    points = (n for n, (_, line) in enumerate(head) if _is_point(line))
    start = next(points, None)
    if start is not None and head[start][1][0] == "#":  # As in `#offset 1 2 3`.
        start = next((n for n in points if head[n][1][0] != "#"), start)
    if start is None:
        raise ValueError(
            "it has no vertices: no row has 3 or more numbers, parted by blanks, "
            "commas or semicolons"
        )
    above, first = head[:start], head[start][1]
    separator = _separator(first, [line for _, line in above])
    row = cells("\n".join(line for _, line in head[start:]), separator)
    counts = [line for line in above if COUNT.fullmatch(line[1])][-1:]
    count = int(counts[0][1].strip(",;\t")) if counts else None
    above = [line for line in above if line not in counts]
    # What is neither remark nor header stays, so that no faulty point is passed over.
    rows = [line for line in above if not _is_remark(line[1], separator, len(row))]
    for line in sorted(above, key=lambda line: (line in rows, line[0]), reverse=True):
        if names := _names(line, row, separator):
            layout = Layout(separator, names, _axes(names), count)
            return layout, [other for other in rows if other > line] + head[start:]
    if counts and re.match(r"[A-Z][a-z]?\s", first):
        raise ValueError("it is a molecule in chemistry's XYZ, which isn't supported")
    # Three columns may have other names. A faulty point must not pass for those.
    if len(rows) == 1 and not re.search(r"\b\d|^\W*(#|(?i:na|null)\b)", rows[0][1]):
        # Names such as `pz,py,px`, or a lone `y`, may still put an axis elsewhere.
        words = enumerate(cells(rows[0][1].lower(), separator))
        is_moved = any(
            re.fullmatch(r".?[xyz]|.*_[xyz]|[xyz]_.*", w) and "xyz"[n % 3] not in w
            for n, w in words
        )
        if any(row[3:]) or is_moved:
            raise _unusable(rows[0], len(row))
        rows = []
    names = ["x", "y", "z", *(f"column_{n + 1}" for n in range(3, len(row)))]
    return Layout(separator, names, [0, 1, 2], count), rows + head[start:]


def cells(line: str, separator: str | None) -> list[str]:
    """Those of the first row, which quotes can make longer than a line."""
    if not line.strip():
        return []
    lines = line.split("\n")
    row = np.loadtxt(lines, object, None, separator, quotechar='"', ndmin=1, max_rows=1)
    return [cell.strip().strip('"') for cell in row]


def separators(line: str) -> list[str | None]:
    """Those that find three numbers in the line."""
    return [
        separator
        for separator in _SEPARATORS
        if not COMMENT.match(line)
        and sum(bool(NUMBER.fullmatch(cell)) for cell in cells(line, separator)) >= 3
    ]


def _is_point(line: str) -> bool:
    """A header may have numbers too, such as the wavelengths of its columns."""
    return any(-1 in _axes(cells(line, s)) for s in separators(line)[:1])


def _separator(first: str, above: list[str]) -> str | None:
    separator, row = separators(first)[0], cells(first, "\t")
    # Tabs may just line up the columns, unless a header has as many.
    if separator == "\t" and all(line.count("\t") != len(row) - 1 for line in above):
        words = [cell.split() for cell in row]
        is_mixed = any(w[1:] and all(map(NUMBER.fullmatch, w)) for w in words)
        return None if is_mixed or "" in row[:3] else separator
    return separator


def _is_remark(line: str, separator: str | None, width: int) -> bool:
    """Above the table, a line that begins with `#` is one, unless it is like a row."""
    row = cells(line, separator)
    is_row = len(row) == width and (
        separators(line) or all(c[:1] in "#" or NUMBER.fullmatch(c) for c in row[:3])
    )
    return bool(COMMENT.match(line)) or (line.lstrip()[:1] == "#" and not is_row)


def _names(line: text.Line, row: list[str], separator: str | None) -> list[str] | None:
    """The columns' names, if the line is a header with x, y and z."""
    # CloudCompare begins it with two slashes. A `#` may also name the first column.
    header = re.sub(r"^\s*(#+|//) *(\w+: )?", "", line[1])
    header = re.sub(rf"(?i)\b([xyz]){_UNIT}", r"\1", header)
    # A comment may part its names in another way than the rows part their cells.
    own = [s for s in (separator, ";", ",", "\t") if s and s in header]
    options = [cells(header, s) for s in own]
    if not {";", ","} & set(own):
        joined = re.sub(_UNIT, lambda unit: unit[0].replace(" ", ""), header)
        options.append(cells(joined, None))
    for names in options:
        if min(_axes(names)) >= 0 and not any(names[len(row) :] + row[len(names) :]):
            return (names + [""] * len(row))[: len(row)]
    # Names that fit no columns may still say that x, y and z aren't the first three.
    for names in options:
        axes = _axes(names)
        is_header = axes.count(-1) <= (len(names) == len(row))
        is_first = all(place in (-1, n) for n, place in enumerate(axes))
        is_only = len(row) == 3 and 0 <= axes[0] < axes[1] < axes[2]
        if is_header and not (is_first or is_only):
            raise _unusable(line, len(row))
    return None


def _axes(names: list[str]) -> list[int]:
    """The places of x, y and z: -1 for one that isn't named, -2 if it is twice."""
    keys = [re.sub(rf"{_UNIT}|[\W_]", "", name.lower()) for name in names]

    def place(pattern: str) -> int:
        found = [n for n, key in enumerate(keys) if re.fullmatch(pattern, key)]
        return -2 if found[1:] else max(found, default=-1)

    places = [[place(pattern) for pattern in group] for group in _NAMES]
    x, y, _ = min(places, key=lambda group: group[:2].count(-1))
    return [x, y, next((z for _, _, z in places if z != -1), -1)]


def _unusable(line: text.Line, width: int) -> ValueError:
    return text.refusal(
        line,
        f"must name each of the {width} columns, with x, y and z once among them",
    )
