"""LAS and its compressed form LAZ, through laspy."""

import contextlib
import functools
import io
import shutil
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from keras_gdl.files import las_extras
from keras_gdl.files.contents import (
    Attributes,
    Contents,
    cloud_of_columns,
    missing_library,
    require_bytes,
)

_HEADER, _RECORD_HEADER = 227, 54
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # By point format, in LAZ 1.4.
_EXTRA_BYTES = (b"LASF_Spec", 4)  # The records that describe extra dimensions.
_CHUNK = 1 << 24  # Bytes of points at a time: a compressed file's count can be false.


def read(stream: BinaryIO) -> Contents:
    points, descriptions = read_points(stream)

    def column(name: str) -> np.ndarray:
        with _as_damage():
            return np.array(points[name])

    columns: Attributes = {n: functools.partial(column, n) for n in _names(points)}
    columns |= {name: x.get for name, x in extras_of(points, descriptions).items()}
    return cloud_of_columns(columns)


def require_libraries() -> None:
    try:
        import laspy  # noqa: F401
        import lazrs  # noqa: F401
    except ImportError as error:
        raise missing_library("LAS and LAZ", "laspy[lazrs]", error) from error


def read_points(stream: BinaryIO) -> tuple[Any, bytes]:
    """laspy's record of the points, and the descriptions of their extra bytes."""
    require_libraries()
    import laspy
    import lazrs

    size = _check_header(stream)
    stream, descriptions = _without_extra_dimensions(stream)
    with _as_damage():
        reader = laspy.LasReader(
            stream, closefd=False, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False
        )
    header = reader.header
    if header.are_points_compressed:
        _check_chunks(lazrs, stream, header, size)
    else:
        _check_points(header, size)
    data = bytearray()  # It grows in place, where joining the chunks would copy all.
    with _as_damage(), stream:
        for chunk in reader.chunk_iterator(_CHUNK // header.point_format.size):
            data += chunk.array.tobytes()
    if not data:
        raise ValueError("it has no vertices")
    if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
        raise ValueError(
            f"it is damaged: its scales are {header.scales}, and its offsets "
            f"{header.offsets}"
        )
    array = np.frombuffer(data, header.point_format.dtype())
    points = laspy.ScaleAwarePointRecord(
        array, header.point_format, header.scales, header.offsets
    )
    return points, descriptions


def extras_of(points: Any, descriptions: bytes) -> dict[str, las_extras.Extra]:
    rows = points.array.view(np.uint8).reshape(len(points), -1)
    extra_bytes = rows[:, points.point_format.num_standard_bytes :]
    return las_extras.extras_of(extra_bytes, descriptions, _names(points))


def _names(points: Any) -> list[str]:
    """X, Y and Z are the stored integers. In lower case they are scaled and moved."""
    names = points.point_format.standard_dimension_names
    return [name.lower() if name in ("X", "Y", "Z") else name for name in names]


def _without_extra_dimensions(file: BinaryIO) -> tuple[BinaryIO, bytes]:
    """A copy in which laspy finds no Extra Bytes record, and those records' data.

    laspy reads only the first of them, and refuses the points for a fault in it.
    """
    shutil.copyfileobj(file, stream := io.BytesIO())
    with stream.getbuffer() as data, _as_damage():
        place, _, count = struct.unpack_from("<HII", data, 94)
        descriptions = b""
        for _ in range(count):
            user, kind, length = struct.unpack_from("<2x16sHH", data, place)
            start = place + _RECORD_HEADER
            if (user.partition(b"\0")[0], kind) == _EXTRA_BYTES:
                record = bytes(data[start : start + length])
                descriptions += record[
                    : len(record) - len(record) % las_extras.DESCRIPTION.size
                ]
                data[place + 2 : place + 18] = bytes(16)
            place = start + length
    stream.seek(0)
    return stream, descriptions


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    """On bad data the libraries raise whatever they happen to, Rust's panics too."""
    try:
        yield
    except (KeyboardInterrupt, MemoryError, SystemExit):
        raise
    except BaseException as error:
        raise ValueError(f"it is truncated or damaged: {error!r:.200}") from error


def _check_header(stream: BinaryIO) -> int:
    """laspy allocates and loops as these numbers say. Returns the file's size."""
    header, size = stream.read(_HEADER), stream.seek(0, io.SEEK_END)
    if not header.startswith(b"LASF"):
        raise ValueError("it doesn't begin with LASF")
    require_bytes("the header's fields", _HEADER, size)
    start, records = struct.unpack_from("<II", header, 96)
    require_bytes("the header and its records", start, size)
    require_bytes(
        "the header and its records", _HEADER + records * _RECORD_HEADER, start
    )
    stream.seek(0)
    return size


def _check_points(header: Any, size: int) -> None:
    start, each = header.offset_to_point_data, header.point_format.size
    ends = (header.start_of_first_evlr, header.start_of_waveform_data_packet_record)
    present = min([size, *(end for end in ends if end >= start)]) - start
    require_bytes(
        f"its {header.point_count:,} points", header.point_count * each, present
    )
    if present // each > header.point_count:
        raise ValueError(
            f"its header promises {header.point_count:,} points, but it holds "
            f"{present // each:,}"
        )


def _check_chunks(lazrs: Any, stream: BinaryIO, header: Any, size: int) -> None:
    """lazrs allocates as the table of chunks says, and ends the process if it can't."""
    start = header.offset_to_point_data
    require_bytes("its header and chunks", start + 16, size)
    with _as_damage():
        layout = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    if layout.item_size() != header.point_format.size:
        raise ValueError("it is damaged: its points have two different sizes")
    (table,) = struct.unpack("<q", stream.read(8))
    if table == -1:  # A writer that can't seek gives the place last.
        stream.seek(size - 8)
        (table,) = struct.unpack("<q", stream.read(8))
    if not start < table <= size - 8:
        raise ValueError(
            "it is truncated: the table of its compressed chunks is missing"
        )
    stream.seek(table)
    _, count = struct.unpack("<II", stream.read(8))
    require_bytes(f"its {count:,} chunks", count, table - start)
    stream.seek(start)
    with _as_damage():
        chunks = lazrs.read_chunk_table(stream, layout)
    require_bytes(
        f"its {count:,} chunks", sum(length for _, length in chunks), table - start
    )
    most = sum(points for points, _ in chunks)
    if not most - (chunks[-1][0] if chunks else 0) <= header.point_count <= most:
        raise ValueError(
            f"it is damaged: its chunks can't hold the {header.point_count:,} points "
            "that its header promises"
        )
    if header.point_format.id in _LAYERS:
        _check_layers(stream, header, [length for _, length in chunks])
    stream.seek(start)


def _check_layers(stream: BinaryIO, header: Any, lengths: list[int]) -> None:
    """Such a chunk is a point, a count, the layers' sizes, and the layers."""
    form = header.point_format
    layers = _LAYERS[form.id] + form.num_extra_bytes
    fields = struct.Struct(f"<{form.size}x{1 + layers}I")
    place, total = header.offset_to_point_data + 8, 0
    for length in filter(None, lengths):
        require_bytes("a chunk's sizes", fields.size, length)
        stream.seek(place)
        count, *sizes = fields.unpack(stream.read(fields.size))
        if fields.size + sum(sizes) != length:
            raise ValueError("it is damaged: a chunk's layers don't add up to its size")
        place, total = place + length, total + count
    if total != header.point_count:
        raise ValueError(
            f"it is damaged: its header promises {header.point_count:,} points, but it "
            f"holds {total:,}"
        )
