"""The rows of a PLY element. Lists make their lengths vary, in text and in binary."""

import array
import functools
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import as_declared, integers, ranges, require_bytes


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # A list has one.


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


# Gives a property's values end to end, and if it is a list, each row's length.
Column = Callable[[], tuple[np.ndarray, np.ndarray | None]]


def from_text(element: Element, rows: text.Rows) -> dict[str, Column]:
    values, widths = rows.numbers(element.rows, f"rows of `{element.name}`")
    ends = np.cumsum(widths)

    def require(is_right: np.ndarray) -> None:
        if not is_right.all():
            raise ValueError(
                f"it is truncated or damaged: row {is_right.argmin()} of "
                f"`{element.name}` has {widths[is_right.argmin()]} numbers, which "
                "isn't what its properties take"
            )

    def column(
        p: Property, starts: np.ndarray, offset: int, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if lengths is not None:
            return values[ranges(starts + offset, lengths)], lengths
        return as_declared(p.name, values[starts + offset], p.dtype), None

    columns: dict[str, Column] = {}
    starts, offset = ends - widths, 0
    for p in element.properties:
        if p.length_dtype is None:
            columns[p.name] = functools.partial(column, p, starts, offset, None)
            offset += 1
            continue
        require(starts + offset < ends)
        lengths = integers("a list's length", values[starts + offset])
        require((lengths >= 0) & (lengths < widths))
        columns[p.name] = functools.partial(column, p, starts, offset + 1, lengths)
        starts, offset = starts + offset + 1 + lengths, 0
    require(starts + offset == ends)
    return columns


def from_binary(
    element: Element, body: bytes, start: int
) -> tuple[dict[str, Column], int]:
    """Also returns where the element ends."""
    shortest = sum(
        (dtype if length is None else length).itemsize
        for _, dtype, length in element.properties
    )
    what = f"the {element.rows:,} rows of `{element.name}`"
    require_bytes(what, element.rows * shortest, len(body) - start)
    size = _walk(element, body, start, 1)[1] - start
    end = start + size * element.rows
    if end <= len(body) and (columns := _if_regular(element, body, start, size)):
        return columns, end
    starts, end = _walk(element, body, start, element.rows)

    def gather(dtype: np.dtype, places: np.ndarray) -> np.ndarray:
        count = max(len(body) - dtype.itemsize + 1, 0)
        return np.ndarray(count, dtype, body, strides=(1,))[places]

    def column(
        dtype: np.dtype, places: np.ndarray, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if lengths is not None:
            places = ranges(places, lengths, dtype.itemsize)
        return gather(dtype, places), lengths

    columns = {}
    for name, dtype, length_dtype in element.properties:
        lengths = None
        if length_dtype is not None:
            lengths = gather(length_dtype, starts).astype(np.int64)
            starts = starts + length_dtype.itemsize
        columns[name] = functools.partial(column, dtype, starts, lengths)
        starts = starts + dtype.itemsize * (1 if lengths is None else lengths)
    return columns, end


def _if_regular(
    element: Element, body: bytes, start: int, size: int
) -> dict[str, Column] | None:
    """The columns, if every row's lists are as long as the first row's."""

    def view(dtype: np.dtype, offset: int, width: int) -> np.ndarray:
        shape, strides = (element.rows, width), (size, dtype.itemsize)
        return np.ndarray(shape, dtype, body, offset, strides)

    def column(
        values: np.ndarray, is_list: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return values.ravel(), np.full(
            len(values), values.shape[1]
        ) if is_list else None

    columns: dict[str, Column] = {}
    for name, dtype, length_dtype in element.properties:
        width = 1
        if length_dtype is not None:
            lengths = view(length_dtype, start, 1)
            width, start = int(lengths[0, 0]), start + length_dtype.itemsize
            if (lengths != width).any():
                return None
        values = view(dtype, start, width)
        columns[name] = functools.partial(column, values, length_dtype is not None)
        start += width * dtype.itemsize
    return columns


def _walk(
    element: Element, body: bytes, place: int, rows: int
) -> tuple[np.ndarray, int]:
    """Where each row starts, which only the rows before it tell, and where they end."""
    lists, fixed = [], 0
    for _, dtype, length in element.properties:
        if length is None:
            fixed += dtype.itemsize
            continue
        # As unsigned, a negative length runs past the file's end.
        code = {1: "B", 2: "H", 4: "I", 8: "Q"}[length.itemsize]
        layout = struct.Struct(f"{'>' if length.str[0] == '>' else '<'}{fixed}x{code}")
        lists.append((layout.unpack_from, layout.size, dtype.itemsize))
        fixed = 0
    starts = array.array("q")
    append = starts.append
    try:
        for _ in range(rows):
            append(place)
            for unpack, skipped, item_size in lists:
                place += skipped + item_size * unpack(body, place)[0]
            place += fixed
    except (struct.error, OverflowError):
        place = len(body) + 1
    if place > len(body):
        raise ValueError(f"it is truncated: rows of `{element.name}` are missing")
    return np.frombuffer(starts, np.int64), place
