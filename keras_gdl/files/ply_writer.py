"""Writes binary PLY, with the types that every reader knows."""

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from keras_gdl.files.columns import check_integers, chunks, columns_of, plain_type

_TYPES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort"},
    **{"i4": "int", "u4": "uint", "f4": "float", "f8": "double"},
}


def write(
    stream: BinaryIO,
    positions: np.ndarray,
    faces: np.ndarray,
    attributes: Mapping[str, np.ndarray],
) -> None:
    columns = dict(zip("xyz", positions.T, strict=True))
    columns |= columns_of(positions, attributes, ("nx", "ny", "nz"), 255)
    if reserved := [name for name in columns if "end_header" in name]:
        raise ValueError(
            f"readers would take `{reserved[0]}` for the end of the header. Rename it "
            "in `node_data`"
        )
    types = {name: _type_of(name, column) for name, column in columns.items()}
    count = np.dtype("u1" if faces.shape[1] < 256 else "<i4")
    lines = ["ply", "format binary_little_endian 1.0"]
    lines += [f"element vertex {len(positions)}"]
    lines += [f"property {_TYPES[x.str[1:]]} {name}" for name, x in types.items()]
    if len(faces):
        lines += [f"element face {len(faces)}"]
        lines += [f"property list {_TYPES[count.str[1:]]} int vertex_indices"]
    stream.write("\n".join([*lines, "end_header\n"]).encode())
    for part in chunks(len(positions)):
        rows = np.empty(len(positions[part]), list(types.items()))
        for name, column in columns.items():
            rows[name] = column[part]
        stream.write(rows.tobytes())
    layout = np.dtype([("count", count), ("corners", "<i4", faces.shape[1:])])
    for part in chunks(len(faces)):
        rows = np.empty(len(faces[part]), layout)
        rows["count"], rows["corners"] = faces.shape[1], faces[part]
        stream.write(rows.tobytes())


def _type_of(name: str, column: np.ndarray) -> np.dtype:
    if (dtype := plain_type(column)).str[1:] in _TYPES:
        return dtype
    low, high = column.min().item(), column.max().item()
    for code in ("<i4", "<u4"):
        if np.iinfo(code).min <= low and high <= np.iinfo(code).max:
            return np.dtype(code)
    cure = "PLY has no 64-bit integers. Write LAS, which has"
    check_integers(name, column, -(2**53), 2**53, cure)
    return np.dtype("<f8")
