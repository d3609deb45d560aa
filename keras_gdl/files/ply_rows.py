"""The rows of a PLY element. Lists make their lengths vary, in text and in binary."""

import array
import functools
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import as_declared, ranges, require_bytes

_TOO_LONG = 1 << 40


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


def from_text(element: Element, rows: Iterator[text.Line]) -> dict[str, Column]:
    values, widths = text.take(rows, element.rows, f"rows of `{element.name}`")

    def read(dtype: np.dtype, places: np.ndarray) -> np.ndarray:
        return values.take(places, mode="clip")

    ends = np.cumsum(widths)
    columns, reached = _columns(element, ends - widths, read, is_text=True)
    if (wrong := reached != ends).any():
        raise ValueError(
            f"it is truncated or damaged: row {wrong.argmax()} of `{element.name}` has "
            f"{widths[wrong.argmax()]} numbers, which isn't what its properties take"
        )
    return columns


def from_binary(
    element: Element, body: bytes, start: int
) -> tuple[dict[str, Column], int]:
    """Also returns where the element ends."""

    def read(dtype: np.dtype, places: np.ndarray) -> np.ndarray:
        count = max(len(body) - dtype.itemsize + 1, 0)
        return np.ndarray(count, dtype, body, strides=(1,))[places.clip(0, count - 1)]

    least = sum(
        (dtype if length is None else length).itemsize
        for _, dtype, length in element.properties
    )
    what = f"the {element.rows:,} rows of `{element.name}`"
    require_bytes(what, element.rows * least, len(body) - start)
    # Mostly every row is as long as the first, and then none needs to be walked.
    size = _walk(element, body, start, 1)[1] - start
    if (end := start + size * element.rows) <= len(body):
        starts = np.arange(start, end, size)
        columns, reached = _columns(element, starts, read)
        if (reached == starts + size).all():
            return columns, end
    starts, end = _walk(element, body, start, element.rows)
    return _columns(element, starts, read)[0], end


def _columns(
    element: Element,
    starts: np.ndarray,
    read: Callable[[np.dtype, np.ndarray], np.ndarray],
    is_text: bool = False,
) -> tuple[dict[str, Column], np.ndarray]:
    """Also returns where each row ends. Places count bytes, or in text numbers."""

    def step(dtype: np.dtype) -> int:
        return 1 if is_text else dtype.itemsize

    def column(
        p: Property, starts: np.ndarray, offset: int, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        places = starts + offset
        if lengths is not None:
            return read(p.dtype, ranges(places, lengths, step(p.dtype))), lengths
        values = read(p.dtype, places)
        return as_declared(p.name, values, p.dtype) if is_text else values, None

    columns: dict[str, Column] = {}
    offset = 0
    for p in element.properties:
        if p.length_dtype is None:
            columns[p.name] = functools.partial(column, p, starts, offset, None)
            offset += step(p.dtype)
            continue
        lengths = read(p.length_dtype, starts + offset)
        # A list whose length is no count makes its row end far too late.
        is_count = (lengths >= 0) & (lengths < _TOO_LONG) & (lengths % 1 == 0)
        lengths = np.where(is_count, lengths, np.int64(_TOO_LONG)).astype(np.int64)
        offset += step(p.length_dtype)
        columns[p.name] = functools.partial(column, p, starts, offset, lengths)
        starts = starts + lengths * step(p.dtype)
    return columns, starts + offset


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
