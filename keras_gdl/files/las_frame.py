"""All of a LAS file but its points, kept as the bytes that it was.

laspy parses the records that it knows and writes them anew, which changes some and
merges others. So only the numbers that tell where things lie are written here.
"""

import io
import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from keras_gdl.files.contents import require_bytes

# A record's owner, number, length and description.
_SHORT, _LONG = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")
_EXTRA_BYTES, _LASZIP = (b"LASF_Spec", 4), (b"laszip encoded", 22204)
# Their records describe the source's compressed chunks.
_OBSOLETE = (b"laszip encoded", b"copc")
# The places of the header's fields.
_MINOR_VERSION, _SIZES, _FORMAT, _RETURNS = 25, 94, 104, 111
_WAVEFORMS, _LONG_RECORDS, _LONG_RETURNS = 227, 235, 255
_IS_COMPRESSED = 0x80


class Frame:
    def __init__(self, stream: BinaryIO) -> None:
        end = stream.seek(0, io.SEEK_END)
        stream.seek(_SIZES)
        size, start, count = struct.unpack("<HII", stream.read(10))
        stream.seek(0)
        self._header = bytearray(stream.read(size))
        self._version = self._header[_MINOR_VERSION]
        self._records = [*_records(stream, _SHORT, count, start).values()]
        self._padding = stream.read(start - stream.tell())
        self._waveforms, first, count = 0, 0, 0
        if self._version >= 3:
            (self._waveforms,) = struct.unpack_from("<Q", self._header, _WAVEFORMS)
            first, count = self._waveforms, int(start <= self._waveforms < end)
        if self._version >= 4:
            first, count = struct.unpack_from("<QI", self._header, _LONG_RECORDS)
        stream.seek(min(first, end))
        # The records after the points, by their places in the source.
        self._last_records = _records(stream, _LONG, count, end)

    def describe(self, descriptions: bytes) -> None:
        """Adds extra dimensions, after those there are."""
        places = [n for n, x in enumerate(self._records) if _kind(x) == _EXTRA_BYTES]
        if not places:
            places = [len(self._records)]
            self._records.append(_SHORT.pack(*_EXTRA_BYTES, 0, b"Extra Bytes"))
        record = bytearray(self._records[places[-1]] + descriptions)
        if (length := len(record) - _SHORT.size) >= 2**16:
            raise ValueError(
                "LAS has room for 341 extra dimensions, and an array takes one for "
                "each column. Write fewer, or write PLY"
            )
        struct.pack_into("<H", record, 20, length)
        self._records[places[-1]] = bytes(record)

    def count_returns(self, return_numbers: np.ndarray) -> None:
        counts = np.bincount(return_numbers, minlength=16)[1:16].tolist()
        if self._version < 4 or any(self._header[_RETURNS - 4 : _RETURNS]):
            struct.pack_into("<5I", self._header, _RETURNS, *counts[:5])
        if self._version >= 4:
            struct.pack_into("<15Q", self._header, _LONG_RETURNS, *counts)

    def write(
        self,
        stream: BinaryIO,
        points: Iterable[np.ndarray],
        standard_bytes: int,
        extra_bytes: int,
        compress: bool,
    ) -> None:
        """`points` are arrays of bytes, with a row for each point."""
        import lazrs

        header, records = self._header.copy(), self._records.copy()
        point_format = header[_FORMAT] & 0x3F
        if compress:
            layout = lazrs.LazVlr.new_for_compression(point_format, extra_bytes)
            data = layout.record_data()
            records.append(_SHORT.pack(*_LASZIP, len(data), b"LASzip") + data)
        rest = b"".join(records) + self._padding
        start = len(header) + len(rest)
        struct.pack_into("<II", header, _SIZES + 2, start, len(records))
        flagged = point_format | _IS_COMPRESSED * compress
        struct.pack_into("<BH", header, _FORMAT, flagged, standard_bytes + extra_bytes)
        if compress:
            # lazrs would hide why a write to the file failed, and its output is small.
            with io.BytesIO() as packed:
                packed.write(header + rest)
                compressor = lazrs.LasZipCompressor(packed, layout)
                for rows in points:
                    compressor.compress_many(rows.reshape(-1))
                compressor.done()
                stream.write(packed.getvalue())
        else:
            stream.write(header + rest)
            stream.writelines(rows.tobytes() for rows in points)
        if self._version >= 4:
            count = len(self._last_records)
            first = stream.tell() if count else 0
            struct.pack_into("<QI", header, _LONG_RECORDS, first, count)
        for place, record in self._last_records.items():
            if place == self._waveforms:
                struct.pack_into("<Q", header, _WAVEFORMS, stream.tell())
            stream.write(record)
        stream.seek(0)
        stream.write(header)


def _records(
    stream: BinaryIO, layout: struct.Struct, count: int, end: int
) -> dict[int, bytes]:
    found = {}
    for _ in range(count):
        place = stream.tell()
        require_bytes("its records", layout.size, end - place)
        length = layout.unpack(head := stream.read(layout.size))[2]
        require_bytes("its records", layout.size + length, end - place)
        found[place] = head + stream.read(length)
    return {n: x for n, x in found.items() if _kind(x)[0] not in _OBSOLETE}


def _kind(record: bytes) -> tuple[bytes, int]:
    owner, number = _SHORT.unpack_from(record)[:2]
    return owner.partition(b"\0")[0], number
