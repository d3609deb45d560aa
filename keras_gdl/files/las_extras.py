"""The extra dimensions of LAS, which follow each point's standard bytes."""

import struct
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from keras_gdl.files.columns import check_integers

# A dimension's type, options, name, value for no data, scales and offsets.
DESCRIPTION = struct.Struct("<2xBB32s4x24s48x24s24s32x")
_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
_HAS_NO_DATA, _HAS_SCALE, _HAS_OFFSET = 1, 8, 16
_NAME_BYTES, _MOST_PLAIN_BYTES = 32, 255
_UNDESCRIBED = "ExtraBytes"


class Extra(NamedTuple):
    rows: np.ndarray  # A view of each point's bytes.
    dtype: np.dtype
    options: int = 0
    no_data: bytes = b""
    scales: bytes = b""
    offsets: bytes = b""

    @property
    def is_described(self) -> bool:
        return bool(self.no_data)

    def get(self) -> np.ndarray:
        values = stored = self._stored()
        if self.options & _HAS_SCALE:
            values = values * self._numbers(self.scales)
        if self.options & _HAS_OFFSET:
            values = values + self._numbers(self.offsets)
        if self.options & _HAS_NO_DATA and (missing := stored == self._marks()).any():
            values = np.where(missing, np.nan, values)
        return values[:, 0] if values.shape[1] == 1 else values

    def set(self, name: str, values: np.ndarray) -> None:
        """A value that is as `get` gave it keeps its bytes."""
        stored, values = self._stored().copy(), values.reshape(len(values), -1)
        if values.shape != stored.shape:
            raise ValueError(
                f"`{name}` must have the {stored.shape[1]} columns that it has in "
                f"`like`, not {values.shape[1]}. Rename it in `node_data`"
            )
        is_new = values != self.get().reshape(stored.shape)
        is_missing = np.isnan(values) & bool(self.options & _HAS_NO_DATA)
        if self.options & _HAS_OFFSET:
            values = values - self._numbers(self.offsets)
        if self.options & _HAS_SCALE:
            values = values / self._numbers(self.scales)
        is_set = is_new & ~is_missing
        cure = "Its type is that of `like`. Under another name it keeps its own"
        if self.dtype.kind != "f":
            is_scaled = self.options & (_HAS_SCALE | _HAS_OFFSET)
            values = np.where(is_set, np.rint(values) if is_scaled else values, False)
            limits = np.iinfo(self.dtype)
            what = f"{name}, in steps of its scale," if is_scaled else name
            check_integers(what, values, limits.min, limits.max, cure)
        stored[is_set] = values[is_set]
        is_lost = np.isfinite(values) & ~np.isfinite(stored)
        if self.options & _HAS_NO_DATA:
            is_lost |= stored == self._marks()
            np.copyto(stored, self._marks(), where=is_missing)
        if len(rows := np.argwhere(is_lost & is_set)):
            raise ValueError(
                f"`{name}` of point {rows[0, 0]} would be read as infinite or missing. "
                f"{cure}"
            )
        self.rows[:] = stored.view(np.uint8)

    def _stored(self) -> np.ndarray:
        return np.ascontiguousarray(self.rows).view(self.dtype)

    def _numbers(self, field: bytes, kind: str = "f") -> np.ndarray:
        width = self.rows.shape[1] // self.dtype.itemsize
        return np.frombuffer(field, f"<{kind}8", width)

    def _marks(self) -> np.ndarray:
        """They are stored in the widest type of their kind."""
        return self._numbers(self.no_data, self.dtype.kind).astype(self.dtype)


def extras_of(
    rows: np.ndarray, descriptions: bytes, taken: Collection[str]
) -> dict[str, Extra]:
    """The dimensions for which the points' extra bytes, `rows`, have room."""
    extras: dict[str, Extra] = {}
    for kind, options, label, *values in DESCRIPTION.iter_unpack(descriptions):
        # Type 0 is plain bytes, and its options count them.
        dtype = np.dtype("<" + _TYPES[(kind - 1) % 10] if kind else "u1")
        size = dtype.itemsize * ((kind + 9) // 10 if kind else options)
        if kind > 30 or size > rows.shape[1]:
            break
        name = label.partition(b"\0")[0].decode(errors="replace")
        while name in taken or name in extras:
            name = f"extra_{name}"
        extras[name] = Extra(rows[:, :size], dtype, options * (kind > 0), *values)
        rows = rows[:, size:]
    if rows.size:
        extras[_UNDESCRIBED] = Extra(rows, np.dtype("u1"))
    return extras


def description_of(name: str, dtype: np.dtype) -> bytes:
    if len(label := name.encode()) > _NAME_BYTES:
        raise ValueError(
            f"LAS has {_NAME_BYTES} bytes for a name, and `{name}` takes {len(label)}. "
            "Rename it in `node_data`"
        )
    return DESCRIPTION.pack(_TYPES.index(dtype.str[1:]) + 1, 0, label, b"", b"", b"")


def description_of_bytes(count: int) -> bytes:
    """Lets a reader step over bytes that the source didn't describe."""
    starts = range(0, count, _MOST_PLAIN_BYTES)
    return b"".join(
        DESCRIPTION.pack(
            0,
            min(count - start, _MOST_PLAIN_BYTES),
            f"{_UNDESCRIBED}{start or ''}".encode(),
            *[b""] * 3,
        )
        for start in starts
    )
