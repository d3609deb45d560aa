"""The Point Cloud Library's PCD, through pypcd4."""

import functools
import io
import itertools
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from keras_gdl.files import text
from keras_gdl.files.contents import (
    Contents,
    as_declared,
    cloud_of_columns,
    missing_library,
    require_bytes,
)

_MAX_LZF_RATIO = 88  # Three bytes stand for at most 264.
_MAX_COLUMNS = 1 << 14


def read(stream: BinaryIO) -> Contents:
    try:
        import pypcd4
    except ImportError as error:
        raise missing_library("PCD", "pypcd4", error) from error

    header, line_number = text.read_header(stream, rb"DATA[ \t]+\w+")
    names, metadata, dtype = _metadata(pypcd4, header)
    if metadata.points == 0:
        raise ValueError("it has no vertices")
    if is_text := metadata.data == "ascii":
        # pypcd4 takes single spaces alone, and narrows what it reads.
        rows = text.lines(text.blocks(stream), line_number)
        fields = _from_text(rows, metadata)
    else:
        fields = _from_binary(pypcd4, stream.read(), metadata, dtype.itemsize)

    def column(index: int) -> np.ndarray:
        values = fields[index][:, 0] if metadata.count[index] == 1 else fields[index]
        if not is_text:
            return values
        declared = np.dtype(f"{metadata.type[index].lower()}{metadata.size[index]}")
        return as_declared(names[index], values, declared)

    columns = {n: functools.partial(column, i) for i, n in enumerate(names) if n != "_"}
    contents = cloud_of_columns(columns)
    for index, name in enumerate(names):
        if name in ("rgb", "rgba") and metadata.count[index] == 1:
            colors = functools.partial(_unpacked, fields[index][:, 0], is_text)
            contents.attributes["colors"] = colors
    return contents


def _metadata(pypcd4: Any, header: list[list[str]]) -> tuple[list[str], Any, np.dtype]:
    entries = {key.lower(): values for key, *values in header}
    names = entries.get("fields", entries.get("columns", []))
    if len(set(names) - {"_"}) != len(names) - names.count("_"):
        raise ValueError("its header names a field twice")
    numbers = {
        key: text.count(key.upper(), " ".join(entries[key]))
        for key in ("width", "height", "points")
        if key in entries
    }
    points = numbers.get("width", numbers.get("points", 0)) * numbers.get("height", 1)
    if numbers.get("points", points) != points:
        raise ValueError("its header's POINTS isn't WIDTH times HEIGHT")
    # Versions before 0.7 leave out some of these.
    layout = {
        key: entries.get(key, [default] * len(names))
        for key, default in (("size", "4"), ("type", "F"), ("count", "1"))
    }
    if any(len(values) != len(names) for values in layout.values()):
        raise ValueError(
            "its header needs a SIZE, TYPE and COUNT for each of its FIELDS"
        )
    counts = [text.count("values", word) for word in layout["count"]]
    # PCL lists padding of no bytes too, which pypcd4 refuses.
    names = list(itertools.compress(names, counts))
    layout = {key: list(itertools.compress(v, counts)) for key, v in layout.items()}
    if sum(counts) > _MAX_COLUMNS:
        raise ValueError(f"its points have more than {_MAX_COLUMNS:,} values each")
    try:
        metadata = pypcd4.MetaData(
            fields=[f"field{index}" for index in range(len(names))],
            points=points,
            width=points,
            data=entries["data"][0],
            **layout,
        )
        return names, metadata, metadata.build_dtype()
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"its header has a bad SIZE, TYPE, COUNT or DATA: {error}"
        ) from None


def _from_text(rows: Iterator[text.Line], metadata: Any) -> list[np.ndarray]:
    values, widths = text.take(rows, metadata.points, "points")
    wrong = widths != sum(metadata.count)
    if wrong.any():
        raise ValueError(
            f"it is truncated or damaged: point {wrong.argmax()} has "
            f"{widths[wrong.argmax()]} numbers, not {sum(metadata.count)}"
        )
    text.finish(rows)
    table = values.reshape(metadata.points, -1)
    return np.split(table, np.cumsum(metadata.count)[:-1], axis=1)


def _from_binary(
    pypcd4: Any, body: bytes, metadata: Any, point_size: int
) -> list[np.ndarray]:
    size = used = metadata.points * point_size
    is_compressed = metadata.data != "binary"
    if is_compressed:
        require_bytes("the compressed data's sizes", 8, len(body))
        packed, unpacked = struct.unpack_from("<II", body)
        if unpacked != size or size > _MAX_LZF_RATIO * packed:
            raise ValueError(
                f"it is damaged: its data can't unpack to {metadata.points:,} points"
            )
        used = 8 + packed
    require_bytes(f"its {metadata.points:,} points", used, len(body))
    if body[used:].strip(b"\0\r\n "):  # PCL pads with zeros.
        raise ValueError("it holds more points than its header promises")
    whole = io.BytesIO(metadata.compose_header().encode() + body)
    try:
        table = pypcd4.PointCloud.from_fileobj(whole).pc_data
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError(
            f"it is damaged: its points don't decompress ({error})"
        ) from None
    columns = iter(table.dtype.names)
    # Compressed data has one field after another, each with a point's values together.
    axis = 0 if is_compressed else 1
    return [
        np.stack([table[next(columns)] for _ in range(count)], axis).reshape(-1, count)
        for count in metadata.count
    ]


def _unpacked(packed: np.ndarray, is_text: bool) -> np.ndarray:
    """A colour's bytes make one integer, whose bits may be passed off as a float."""
    if is_text:
        is_integer = (packed == np.rint(packed)) & (np.abs(packed) < 2**32)
        as_float = packed.astype(np.float32).view(np.uint32)
        packed = np.where(is_integer, packed, as_float).astype(np.int64)
    elif packed.dtype.kind == "f":
        packed = packed.astype(np.float32).view(np.uint32)
    levels = packed.astype(np.int64)[:, None] >> [16, 8, 0] & 255
    return (levels / 255).astype(np.float32)
