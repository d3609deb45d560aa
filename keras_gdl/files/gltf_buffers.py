"""glTF's accessors: typed views of the bytes in its buffers."""

import base64
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np

from keras_gdl.files.contents import require_bytes

_COMPONENTS = {
    5120: "i1",
    5121: "u1",
    5122: "<i2",
    5123: "<u2",
    5125: "<u4",
    5126: "<f4",
}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def natural(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"it is damaged: {value!r:.60} is no count, offset or index")
    return value


class Document:
    """The JSON of a file, with the data that it points to."""

    def __init__(
        self, tree: dict[str, Any], chunk: memoryview | None, folder: Path
    ) -> None:
        self.tree, self._chunk, self._folder = tree, chunk, folder
        self._buffers: dict[int, memoryview] = {}

    def item(self, kind: str, index: Any) -> dict[str, Any]:
        items = self.tree.get(kind, [])
        if natural(index) >= len(items):
            raise ValueError(f"it is damaged: `{kind}` has no entry {index}")
        return items[index]

    def bytes_read(self) -> int:
        return sum(map(len, [self._chunk or b"", *self._buffers.values()]))

    def count(self, index: Any) -> int:
        return natural(self.item("accessors", index)["count"])

    def array(
        self, index: Any, width: int | None = None, rows: int | None = None
    ) -> np.ndarray:
        """An accessor's `[count, width]` values."""
        accessor, count = self.item("accessors", index), self.count(index)
        dtype = np.dtype(_COMPONENTS[accessor["componentType"]])
        shape = (count, _WIDTHS[accessor["type"]])
        if width not in (None, shape[1]) or rows not in (None, count):
            raise ValueError(
                f"it is damaged: accessor {index} has the wrong shape, {shape}"
            )
        if "bufferView" in accessor:
            values = self._view(accessor, dtype, shape)
        elif "sparse" in accessor or rows is not None:
            # Nothing else bounds a count of zeros.
            if rows is None and count > 1 << 20:
                raise ValueError(
                    f"its accessor {index} claims {count:,} rows without data"
                )
            values = np.zeros(shape, dtype)
        else:
            raise ValueError(f"its accessor {index} has no data")
        if "sparse" in accessor:
            sparse, values = accessor["sparse"], values.copy()
            changes = natural(sparse["count"])
            index_type = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            places = self._view(sparse["indices"], index_type, (changes, 1))[:, 0]
            if index_type.kind != "u" or (places >= count).any():
                raise ValueError(
                    f"it is damaged: sparse accessor {index} has a bad index"
                )
            values[places] = self._view(sparse["values"], dtype, (changes, shape[1]))
        if accessor.get("normalized") and dtype.kind != "f":
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values

    def _view(
        self, source: dict[str, Any], dtype: np.dtype, shape: tuple[int, int]
    ) -> np.ndarray:
        view = self.item("bufferViews", source["bufferView"])
        start, length = natural(view.get("byteOffset", 0)), natural(view["byteLength"])
        data = self._buffer(view["buffer"])
        require_bytes("a buffer's views", start + length, len(data))
        row = shape[1] * dtype.itemsize
        stride = natural(view.get("byteStride", 0)) or row
        offset = natural(source.get("byteOffset", 0))
        if stride < row:
            raise ValueError(f"it is damaged: rows of {row} bytes are {stride} apart")
        needed = offset + (shape[0] - 1) * stride + row if shape[0] else offset
        require_bytes(f"an accessor's {shape[0]:,} rows", needed, length)
        return np.ndarray(shape, dtype, data, start + offset, (stride, dtype.itemsize))

    def _buffer(self, index: Any) -> memoryview:
        uri = self.item("buffers", index).get("uri")
        if uri is None:
            if index != 0 or self._chunk is None:
                raise ValueError(f"it is truncated: buffer {index} has no data")
            return self._chunk
        if index not in self._buffers:
            self._buffers[index] = memoryview(self._load(uri))
        return self._buffers[index]

    def _load(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            try:
                return base64.b64decode(uri.partition(",")[2], validate=True)
            except ValueError as error:
                raise ValueError(f"it has a damaged buffer: {error}") from None
        name = Path(urllib.parse.unquote(uri))
        path = self._folder / name
        if name.is_absolute() or ".." in name.parts or not path.is_file():
            raise ValueError(
                f"its buffer {uri[:200]!r} is no file within its own folder"
            )
        return path.read_bytes()
