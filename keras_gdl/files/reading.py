"""Picks a file's reader, and turns what it finds into checked arrays."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from keras_gdl.files import gltf, las, obj, off, pcd, ply, polygons, stl, xyz
from keras_gdl.files.contents import Attributes, Contents, as_identifier

_READERS: dict[str, Callable[[BinaryIO], Contents]] = {
    ".obj": obj.read,
    ".ply": ply.read,
    ".off": off.read,
    ".stl": stl.read,
    ".glb": gltf.read_binary,
    ".gltf": gltf.read_text,
    **dict.fromkeys([".xyz", ".txt", ".csv", ".tsv", ".asc", ".pts"], xyz.read),
    ".pcd": pcd.read,
    ".las": las.read,
    ".laz": las.read,
}


class Geometry(NamedTuple):
    positions: np.ndarray  # `[N, P]`, float64.
    faces: np.ndarray  # `[F, 3]`.
    edges: np.ndarray  # `[E, 2]` links beside the triangles' sides, in one direction.
    attributes: dict[str, np.ndarray]


def read(
    path: Path, attributes: Iterable[str] = (), drop_invalid: bool = False
) -> Geometry:
    """Raises `ValueError` with the cause. The caller names the file."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise ValueError(f"its extension must be one of {', '.join(_READERS)}")
    # What overflows, or is no number, is found below.
    with path.open("rb") as stream, np.errstate(all="ignore"):
        if not any(block.strip() for block in iter(lambda: stream.read(4096), b"")):
            raise ValueError("it is empty")
        stream.seek(0)
        contents = reader(stream)
        if len(contents.positions) == 0:
            raise ValueError("it has no vertices")
        contents.positions = contents.positions.astype(np.float64, copy=False)
        _check_indices(contents)
        arrays = _chosen(contents.attributes, attributes)
        contents.attributes = {}  # They hold on to the file's bytes.
        if not np.isfinite(contents.positions).all():
            valid = _drop_invalid(contents, drop_invalid)
            arrays = {name: array[valid] for name, array in arrays.items()}
        faces, sides = polygons.triangulate(
            contents.positions, contents.corners, contents.sizes, contents.in_order
        )
    edges = np.concatenate([contents.edges, sides])
    return Geometry(contents.positions, faces, edges, arrays)


def _check_indices(contents: Contents) -> None:
    count = len(contents.positions)
    for name, indices in (("Face", contents.corners), ("Edge", contents.edges.ravel())):
        if len(indices) and (indices.min() < 0 or indices.max() >= count):
            place = ((indices < 0) | (indices >= count)).argmax()
            row = place // 2
            if name == "Face":
                row = np.searchsorted(np.cumsum(contents.sizes), place, side="right")
            raise ValueError(
                f"{name} {row} has node {indices[place]}, outside the valid range "
                f"[0, {count})"
            )


def _chosen(present: Attributes, names: Iterable[str]) -> dict[str, np.ndarray]:
    key = as_identifier
    known = {key(name): name for name in present} | {name: name for name in present}
    chosen: dict[str, str] = {}
    for name in names:
        if len(alike := [n for n in present if n.lower() == name.lower()]) == 1:
            known.setdefault(name, alike[0])
        if name not in known:
            raise ValueError(
                f"it has no attribute {name!r}. Its vertices have "
                f"{', '.join(map(repr, present)) or 'none'}"
            )
        if chosen.setdefault(key(name), known[name]) != known[name]:
            raise ValueError(f"two of the attributes would be named {key(name)!r}")
    arrays = {name: present[source]() for name, source in chosen.items()}
    return {name: a.astype(a.dtype.newbyteorder("=")) for name, a in arrays.items()}


def _drop_invalid(contents: Contents, is_allowed: bool) -> np.ndarray:
    """Returns which points remain."""
    valid = np.isfinite(contents.positions).all(axis=1)
    if not is_allowed:
        row = valid.argmin()
        raise ValueError(
            f"its positions must be finite, and {(~valid).sum():,} of {len(valid):,} "
            f"aren't, such as {contents.positions[row]} in row {row}. Pass "
            "`drop_invalid=True` to load the rest"
        )
    numbers, sizes = np.cumsum(valid) - 1, contents.sizes
    is_whole = np.ones(len(sizes), bool)
    is_whole[np.repeat(np.arange(len(sizes)), sizes)[~valid[contents.corners]]] = False
    contents.positions = contents.positions[valid]
    contents.corners = numbers[contents.corners[np.repeat(is_whole, sizes)]]
    contents.sizes = sizes[is_whole]
    contents.edges = numbers[contents.edges[valid[contents.edges].all(axis=1)]]
    return valid
