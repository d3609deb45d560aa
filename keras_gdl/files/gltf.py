"""glTF 2, as one binary GLB file or as JSON with its buffers."""

import functools
import json
import re
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from keras_gdl.files.contents import (
    Contents,
    integers,
    merged_normals,
    require_bytes,
    unit_colors,
)
from keras_gdl.files.gltf_buffers import Document, natural
from keras_gdl.files.gltf_scene import INSTANCING, Scene
from keras_gdl.files.welding import weld

# Instances let a small file ask for any amount of memory. It may have an entry for each
# of its bytes, and so many more.
MAX_ENTRIES = 50_000_000

_POINTS, _LINES, _LINE_LOOP, _LINE_STRIP, _TRIANGLES, _STRIP, _FAN = range(7)
_DRACO = "KHR_draco_mesh_compression"
_SUPPORTED = (INSTANCING, "KHR_mesh_quantization")
_APPEARANCE = re.compile(r"[A-Z]+_(materials|texture|lights|techniques?)_\w+")
_ALIASES = {"NORMAL": "normals", "COLOR_0": "colors"}
# What JSON of the wrong shape raises.
_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError)


class _Part(NamedTuple):
    """A primitive, as one node shows it."""

    primitive: dict[str, Any]
    weights: list[float]  # Of its morph targets.
    matrices: np.ndarray
    vertices: int
    node: int  # Its place in `Scene.shown`.


def read_binary(stream: BinaryIO) -> Contents:
    data = memoryview(stream.read())
    if data[:4] != b"glTF":
        raise ValueError("it doesn't begin with glTF")
    require_bytes("the header's fields", 20, len(data))
    version, size = struct.unpack_from("<II", data, 4)
    if version != 2:
        raise ValueError(f"it is glTF {version}, and only glTF 2 is supported")
    require_bytes("its chunks", size, len(data))
    chunks: dict[bytes, memoryview] = {}
    place = 12
    while place + 8 <= size:
        length, kind = struct.unpack_from("<I4s", data, place)
        require_bytes("its chunks", place + 8 + length, len(data))
        chunks.setdefault(kind, data[place + 8 : place + 8 + length])
        place += 8 + length
    tree = bytes(chunks.get(b"JSON", b"")).rstrip(b"\0")
    return _read(tree, chunks.get(b"BIN\0"), Path(stream.name).parent)


def read_text(stream: BinaryIO) -> Contents:
    return _read(stream.read(), None, Path(stream.name).parent)


def _read(text: bytes, chunk: memoryview | None, folder: Path) -> Contents:
    try:
        tree = json.loads(
            text.decode("utf-8-sig", errors="replace"), parse_float=_number
        )
        document = Document(tree, chunk, folder)
        _check_support(document.tree)
        return _joined(document, _parts(document))
    except (json.JSONDecodeError, *_MALFORMED) as error:
        raise ValueError(f"its JSON is truncated or damaged: {error!r:.200}") from error


def _number(word: str) -> float:
    """JSON has one type of number, so 3.0 is as good a count as 3."""
    value = float(word)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _check_support(tree: dict[str, Any]) -> None:
    version = str(tree.get("asset", {}).get("version", "2.0"))
    if not version.startswith("2"):
        raise ValueError(f"it is glTF {version}, and only glTF 2 is supported")
    for name in tree.get("extensionsRequired", []):
        if name not in (*_SUPPORTED, _DRACO) and not _APPEARANCE.fullmatch(name):
            raise ValueError(
                f"it needs {name}, which isn't supported. Export it without"
            )


def _parts(document: Document) -> list[_Part]:
    """By mesh, then by primitive, then by node."""
    scene, shown, entries = Scene(document), [], 0
    for place, (node, _) in enumerate(scene.shown):
        mesh = document.item("meshes", node["mesh"])
        for number, primitive in enumerate(mesh["primitives"]):
            if "POSITION" not in primitive["attributes"]:
                continue  # The specification has viewers pass over it.
            _check_compression(document, primitive)
            count = len(document.array(primitive["attributes"]["POSITION"], 3))
            indices = primitive.get("indices", primitive["attributes"]["POSITION"])
            entries += scene.copies(node) * (count + document.count(indices) + 16)
            if entries > MAX_ENTRIES + document.bytes_read():
                raise ValueError(
                    f"its scene has more than {MAX_ENTRIES:,} vertices and indices "
                    "beyond those that it stores"
                )
            weights = node.get("weights", mesh.get("weights", []))
            shown.append((node["mesh"], number, place, primitive, weights, count))
    in_scene = {node["mesh"] for node, _ in scene.shown}
    hidden = len(document.tree.get("meshes", [])) - len(in_scene)
    if hidden and shown:
        warnings.warn(
            f"{hidden} of the glTF file's meshes aren't in its default scene, and are "
            "left out.",
            stacklevel=6,
        )
    return [
        _Part(primitive, weights, scene.matrices(place, primitive, count), count, place)
        for _, _, place, primitive, weights, count in sorted(shown)
    ]


def _check_compression(document: Document, primitive: dict[str, Any]) -> None:
    if _DRACO in primitive.get("extensions", {}):
        accessor = document.item("accessors", primitive["attributes"]["POSITION"])
        # An uncompressed copy may stand beside it.
        if "bufferView" not in accessor or _DRACO in document.tree.get(
            "extensionsRequired", []
        ):
            raise ValueError(
                f"it has Draco compression ({_DRACO}), which isn't supported. Export "
                "it without"
            )


def _joined(document: Document, parts: list[_Part]) -> Contents:
    if not parts:
        raise ValueError("it has no vertices in its default scene")
    positions, faces, edges, total = [], [], [], 0
    for part in parts:
        points = _morphed(document, part, "POSITION")
        moved = _apply(part.matrices[..., :3, :3], points) + part.matrices[..., :3, 3]
        triangles, lines = _topology(document, part)
        offsets = total + part.vertices * np.arange(len(moved))[:, None, None]
        # A fourth coordinate keeps apart what must not be welded: the copies of a mesh,
        # and the points of a cloud.
        owners = part.node * MAX_ENTRIES + np.arange(len(moved)).repeat(part.vertices)
        if part.primitive.get("mode") == _POINTS:
            owners = -1 - total - np.arange(len(owners))
        positions.append(np.column_stack([moved.reshape(-1, 3), owners]))
        triangles = triangles + offsets
        # A mirror turns the faces inside out.
        is_mirrored = (np.linalg.det(part.matrices[..., :3, :3]) < 0).all(axis=1)
        triangles[is_mirrored] = triangles[is_mirrored, :, ::-1]
        faces.append(triangles.ravel())
        edges.append((lines + offsets).reshape(-1, 2))
        total += len(positions[-1])
    corners = np.concatenate(faces)
    sizes = np.full(len(corners) // 3, 3)
    # glTF has to repeat a vertex for each normal, texture coordinate and material.
    points = np.concatenate(positions)
    firsts, numbers = weld(points, corners, sizes)
    contents = Contents(
        points[firsts, :3], numbers[corners], sizes, numbers[np.concatenate(edges)]
    )
    for name in parts[0].primitive["attributes"]:
        if name != "POSITION" and all(name in p.primitive["attributes"] for p in parts):
            for key in (_ALIASES.get(name, name), name):
                contents.attributes[key] = functools.partial(
                    _attribute, document, parts, name, key, firsts, numbers
                )
    return contents


def _apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if matrices.shape[1] == 1:
        return vectors @ matrices[:, 0].swapaxes(1, 2)
    return (matrices @ vectors[..., None])[..., 0]


def _morphed(document: Document, part: _Part, name: str) -> np.ndarray:
    def array(source: dict[str, Any]) -> np.ndarray:
        return document.array(source[name], 3, part.vertices).astype(float)

    values, targets = array(part.primitive["attributes"]), part.primitive.get("targets")
    for target, weight in zip(targets or [], part.weights, strict=False):
        if weight and name in target:
            values += np.float64(weight) * array(target)
    return values


def _topology(document: Document, part: _Part) -> tuple[np.ndarray, np.ndarray]:
    """Triangles and lines."""
    indices = np.arange(part.vertices)
    if "indices" in part.primitive:
        indices = integers(
            "an index", document.array(part.primitive["indices"], 1)[:, 0]
        )
        if ((indices < 0) | (indices >= part.vertices)).any():
            raise ValueError(
                f"it has an index outside a part's {part.vertices:,} vertices"
            )
    mode = natural(part.primitive.get("mode", _TRIANGLES))
    if mode > _FAN or len(indices) % {_LINES: 2, _TRIANGLES: 3}.get(mode, 1):
        raise ValueError(f"it has a part of mode {mode} with {len(indices):,} indices")
    triangles = lines = indices[:0]
    if mode == _TRIANGLES:
        triangles = indices
    elif mode in (_STRIP, _FAN):
        # trimesh is slow to import, and few files get here.
        from trimesh.util import triangle_fans_to_faces, triangle_strips_to_faces

        split = triangle_fans_to_faces if mode == _FAN else triangle_strips_to_faces
        triangles = split([indices]) if len(indices) > 2 else triangles
    elif mode == _LINES:
        lines = indices
    elif mode != _POINTS:
        lines = np.stack([indices, np.roll(indices, -1)], axis=1)
        lines = lines if mode == _LINE_LOOP else lines[:-1]
    return triangles.reshape(-1, 3), lines.reshape(-1, 2)


def _attribute(
    document: Document,
    parts: list[_Part],
    name: str,
    key: str,
    firsts: np.ndarray,
    numbers: np.ndarray,
) -> np.ndarray:
    def of(part: _Part) -> np.ndarray:
        if name == "NORMAL":
            return _normals(document, part)
        values = document.array(part.primitive["attributes"][name], rows=part.vertices)
        if key == "colors":
            # glTF's floats are fractions, and may be brighter than white.
            values = values.clip(0, 1) if values.dtype.kind == "f" else values
            values = unit_colors(values)[:, :3]
        return np.tile(values, (len(part.matrices), 1))

    try:
        values = np.concatenate([of(part) for part in parts])
    except _MALFORMED as error:
        raise ValueError(f"its {name} is damaged: {error!r:.200}") from error
    if name == "NORMAL":
        return merged_normals(values, numbers, len(firsts))
    return values[firsts, 0] if values.shape[1] == 1 else values[firsts]


def _normals(document: Document, part: _Part) -> np.ndarray:
    """They turn with the inverse transpose, for which the cofactors need no inverse."""
    linear = part.matrices[..., :3, :3]
    cofactors = np.cross(np.roll(linear, -1, axis=-2), np.roll(linear, -2, axis=-2))
    cofactors *= np.where(np.linalg.det(linear) < 0, -1, 1)[..., None, None]
    normals = _apply(cofactors, _morphed(document, part, "NORMAL")).reshape(-1, 3)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    return (normals / np.where(lengths > 0, lengths, 1)).astype(np.float32)
