"""Stanford's PLY, as text or binary."""

import collections
import functools
import re
import warnings
from typing import BinaryIO

import numpy as np

from keras_gdl.files import ply_rows, text
from keras_gdl.files.contents import Contents, cloud_of_columns, integers, segments
from keras_gdl.files.ply_rows import Column, Element, Property

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"},
    **{"int": "i4", "uint": "u4", "float": "f4", "double": "f8"},
    **{
        f"{kind}{bits}": f"{kind[0]}{bits // 8}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{"float16": "f2", "float32": "f4", "float64": "f8"},
}
_MAX_ELEMENTS = 100
_LISTS = ("vertex_indices", "vertex_index")
_ENDS = (("vertex1", "vertex2"), ("v1", "v2"), ("source", "target"))
# A scanner's `range_grid` says which pixel saw each vertex, and links none.
_HARMLESS = (
    "camera",
    "material",
    "range_grid",
    "multi_texture_vertex",
    "multi_texture_face",
)


def read(stream: BinaryIO) -> Contents:
    found = _tables(stream)
    if "vertex" not in found:
        others = f", only the elements {', '.join(found)}" if found else ""
        raise ValueError(f"it has no vertices{others}")
    contents = cloud_of_columns(
        {
            name: functools.partial(_per_vertex, name, column)
            for name, column in found.pop("vertex").items()
        }
    )
    for name, columns in found.items():
        if name == "face":
            _add_faces(contents, *_vertex_lists(name, columns))
        elif name == "tristrips":
            _add_faces(contents, *_strips(*_vertex_lists(name, columns)))
        elif name == "edge":
            contents.edges = _edges(columns)
        elif name in _HARMLESS:
            continue
        elif any(re.fullmatch(r"v\d|vert.*|x|.*ind(ex|ices)", p) for p in columns):
            raise ValueError(
                f"its element `{name}` holds geometry, and only `vertex`, `face`, "
                "`tristrips` and `edge` are supported"
            )
        else:
            warnings.warn(f"The PLY element `{name}` is left out.", stacklevel=4)
    return contents


def _tables(stream: BinaryIO) -> dict[str, dict[str, Column]]:
    """The columns of each element that has rows."""
    header, line_number = text.read_header(stream, rb"end_header")
    order, elements = _elements(header)
    if order == "=":
        rows = text.lines(text.blocks(stream), line_number)
        tables = {e.name: ply_rows.from_text(e, rows) for e in elements}
        text.finish(rows)
        return tables
    body, tables, start = stream.read(), {}, 0
    for element in elements:
        tables[element.name], start = ply_rows.from_binary(element, body, start)
    # Padding may follow. But after a blank line too many, the last data looks like it.
    if body[start:].strip(b"\0\r\n ") or (body[start:].strip() and body[:1] in b"\r\n"):
        raise ValueError(
            f"it has {len(body) - start:,} bytes more than its header accounts for"
        )
    return tables


def _elements(header: list[list[str]]) -> tuple[str, list[Element]]:
    """The byte order, or = for text, and the elements that have rows."""
    lines = [
        w for w in header[:-1] if not w[0].lower().startswith(("comment", "obj_info"))
    ]
    if not lines or lines[0][0].lower() != "ply":
        raise ValueError("it doesn't begin with ply")
    if len(lines) < 2 or lines[1][:2] not in [["format", name] for name in _ORDERS]:
        raise ValueError(f"its header's format must be one of {', '.join(_ORDERS)}")
    order = _ORDERS[lines[1][1]]
    types = {name: np.dtype(order + code) for name, code in _TYPES.items()}
    elements: list[Element] = []
    for words in lines[2:]:
        match words:
            case ["element", name, count]:
                rows = text.count(f"`{name}` rows", count)
                elements.append(Element(name.lower(), rows, []))
            case ["property", kind, name] if elements and kind in types:
                elements[-1].properties.append(Property(name, types[kind], None))
            case ["property", "list", size, kind, name] if (
                elements and kind in types and size in types and types[size].kind != "f"
            ):
                elements[-1].properties.append(Property(name, types[kind], types[size]))
            case [word, *_] if word.lower().startswith(("elem", "prop")):
                raise ValueError(
                    f"its header has the bad line {' '.join(words)[:80]!r}"
                )
    elements = [element for element in elements if element.rows]
    if len(elements) > _MAX_ELEMENTS:
        raise ValueError(f"it has more than {_MAX_ELEMENTS} kinds of elements")
    _check_distinct("element", [element.name for element in elements])
    for name, rows, properties in elements:
        _check_distinct(f"`{name}` property", [p.name for p in properties])
        if not properties:
            raise ValueError(f"its {rows:,} rows of `{name}` have no property")
    return order, elements


def _check_distinct(kind: str, names: list[str]) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise ValueError(f"its header has the {kind} `{name}` twice")


def _per_vertex(name: str, column: Column) -> np.ndarray:
    values, lengths = column()
    if lengths is None:
        return values
    if (lengths != lengths[0]).any():
        raise ValueError(f"its vertices' lists `{name}` differ in length")
    return values.reshape(len(lengths), lengths[0])


def _vertex_lists(
    element: str, columns: dict[str, Column]
) -> tuple[np.ndarray, np.ndarray]:
    for name in _LISTS:
        values, lengths = columns[name]() if name in columns else (np.empty(0), None)
        if lengths is not None:
            return integers("a vertex's number", values), lengths
    raise ValueError(
        f"its `{element}` needs a list named {' or '.join(_LISTS)}, but has the "
        f"properties {', '.join(columns)}"
    )


def _add_faces(contents: Contents, corners: np.ndarray, sizes: np.ndarray) -> None:
    if len(contents.sizes):
        corners = np.concatenate([contents.corners, corners])
        sizes = np.concatenate([contents.sizes, sizes])
    contents.corners, contents.sizes = corners, sizes


def _strips(indices: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row is a strip, and -1 starts another."""
    indices = np.insert(indices, np.cumsum(lengths) - lengths, -1)
    places = np.arange(len(indices))
    depth = places - np.maximum.accumulate(np.where(indices == -1, places, 0))
    lasts = places[depth >= 3]
    flips = 1 - depth[lasts] % 2
    a, b, c = indices[lasts - 2 + flips], indices[lasts - 1 - flips], indices[lasts]
    # A repeated vertex joins two strips, and is no part of the surface.
    triangles = np.stack([a, b, c], axis=1)[(a != b) & (b != c) & (a != c)]
    return triangles.ravel(), np.full(len(triangles), 3)


def _edges(columns: dict[str, Column]) -> np.ndarray:
    for pair in _ENDS:
        if columns.keys() >= set(pair):
            ends = [columns[name]() for name in pair]
            if all(lengths is None for _, lengths in ends):
                edges = np.stack([values for values, _ in ends], axis=1)
                return integers("a vertex's number", edges)
    if not columns.keys() & set(_LISTS):
        raise ValueError(
            "its `edge` needs the properties vertex1 and vertex2, but has "
            f"{', '.join(columns)}"
        )
    return segments(*_vertex_lists("edge", columns))
