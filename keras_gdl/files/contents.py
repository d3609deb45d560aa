"""What a reader finds in a file, and the checks that the readers share."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

# Arrays with a row for each vertex. Only those that the user asks for are computed, so
# a fault in another doesn't keep the geometry from loading.
Attributes = dict[str, Callable[[], np.ndarray]]

NORMALS = [
    ("nx", "ny", "nz"),
    ("normal_x", "normal_y", "normal_z"),
    ("normalx", "normaly", "normalz"),
]
_COLORS = [
    ("red", "green", "blue"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ("r", "g", "b"),
]


def _no_indices() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclasses.dataclass
class Contents:
    """Indices count from 0, and aren't yet checked against the vertices."""

    positions: np.ndarray
    # The faces' vertices end to end, and how many each has. Two make an edge.
    corners: np.ndarray = dataclasses.field(default_factory=_no_indices)
    sizes: np.ndarray = dataclasses.field(default_factory=_no_indices)
    edges: np.ndarray = dataclasses.field(
        default_factory=lambda: _no_indices().reshape(0, 2)
    )
    attributes: Attributes = dataclasses.field(default_factory=dict)
    # Whether the triangles keep their faces' order. See `polygons.triangulate`.
    in_order: bool = False


def as_identifier(name: str) -> str:
    """An attribute's key, which becomes the name of a model's input."""
    return re.sub(r"\W|^(?=\d)", "_", name)


def ranges(starts: np.ndarray, sizes: np.ndarray, step: int = 1) -> np.ndarray:
    """`sizes[i]` numbers from `starts[i]` on, for each `i`, end to end."""
    numbers = np.repeat(starts - step * (np.cumsum(sizes) - sizes), sizes)
    numbers += np.arange(0, step * len(numbers), step)
    return numbers


def segments(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The `[E, 2]` edges along polylines, whose points are given end to end."""
    firsts = ranges(np.cumsum(sizes) - sizes, np.maximum(sizes - 1, 0))
    return points[firsts[:, None] + np.arange(2)]


def integers(
    name: str, values: np.ndarray, dtype: np.dtype | type = np.int64
) -> np.ndarray:
    """A cast that refuses to change a value."""
    with np.errstate(invalid="ignore"):
        result = values.astype(dtype, copy=False)
    if result is not values:
        changed = result != values
        if values.dtype.kind == "f":
            # Digits may be lost already.
            changed |= np.abs(values) >= np.float64(2**53)
        if changed.any():
            raise ValueError(
                f"it is damaged: {name} must be a whole number that {result.dtype} "
                f"holds, not {values[changed][0]}"
            )
    return result


def as_declared(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Numbers from text, in the type that the header gives them.

    Floats are narrowed only if that keeps every digit. Writers call map coordinates
    `float`, and go on to print the millimetres.
    """
    if dtype.kind != "f":
        return integers(f"`{name}`", values, dtype)
    narrow = values.astype(dtype)
    error = np.abs(values - narrow)
    # With this power of ten, the digits that the narrow type keeps are a whole number.
    digits = values * 10 ** np.floor(-np.log10(1.999 * error))
    has_more = np.abs(digits - np.rint(digits)) > 1e-15 * np.abs(digits)
    overflows = np.isinf(narrow) & np.isfinite(values)
    return values.astype(np.float64) if (has_more | overflows).any() else narrow


def unit_colors(channels: np.ndarray) -> np.ndarray:
    """Colours as floats in [0, 1], from fractions or from levels of 8 or 16 bits."""
    top = channels.max(initial=0)
    if channels.dtype.kind == "f":
        # A writer's rounding can take a fraction just past 1.
        full = 1 if top < 1.001 else 255 if top <= 255 else 65535
    else:
        full = 255 if top <= 255 else 65535
    colors = channels / full
    if not ((colors >= 0) & (colors < 1.001)).all():
        raise ValueError(
            f"its colours run from {channels.min()} to {top}, which is no range of "
            "fractions, bytes or 16-bit levels"
        )
    return np.minimum(colors, 1).astype(np.float32)


def merged_normals(normals: np.ndarray, vertices: np.ndarray, count: int) -> np.ndarray:
    """Each vertex's normal: that of its corners, or else their mean direction."""
    result = np.zeros((count, 3), normals.dtype)
    result[vertices] = normals
    differs = np.unique(vertices[(result[vertices] != normals).any(axis=1)])
    sums = np.stack([np.bincount(vertices, n, count)[differs] for n in normals.T], 1)
    lengths = np.linalg.norm(sums, axis=1, keepdims=True)
    result[differs] = sums / np.where(lengths > 0, lengths, 1)
    return result


def cloud_of_columns(
    columns: Mapping[str, Callable[[], np.ndarray]], axes: Sequence[str] = "xyz"
) -> Contents:
    """Finds positions, normals and colours among named columns, in either case."""
    names = {name.lower(): name for name in columns}
    names |= {name: name for name in columns}

    def stack(group: Sequence[str]) -> np.ndarray:
        parts = [columns[names[name]]() for name in group]
        if any(part.ndim != 1 for part in parts):
            raise ValueError(
                f"its {', '.join(group)} must be single numbers, not lists"
            )
        return np.stack(parts, axis=1)

    def colors(group: Sequence[str]) -> np.ndarray:
        return unit_colors(stack(group))

    if missing := [axis for axis in axes if axis not in names]:
        raise ValueError(
            f"its points have no `{missing[0]}`, only {', '.join(columns) or 'nothing'}"
        )
    attributes = dict(columns)
    for group in NORMALS:
        if names.keys() >= set(group):
            attributes.setdefault("normals", functools.partial(stack, group))
    for group in _COLORS:
        if names.keys() >= set(group):
            attributes.setdefault("colors", functools.partial(colors, group))
    # `Graph.to_file` writes an array of several columns so.
    for stem in [name.removesuffix("_0") for name in columns if name.endswith("_0")]:
        numbered = (f"{stem}_{number}" for number in itertools.count())
        parts = list(itertools.takewhile(columns.__contains__, numbered))
        attributes.setdefault(stem, functools.partial(stack, parts))
    return Contents(stack(axes), attributes=attributes)


def require_bytes(what: str, needed: int, present: int) -> None:
    if needed > present:
        raise ValueError(
            f"it is truncated: {what} take {needed:,} bytes, and there are "
            f"{max(present, 0):,}"
        )


def missing_library(kind: str, requirement: str, error: ImportError) -> ImportError:
    return ImportError(
        f"{kind} files need {error.name or 'another library'}. Install it "
        f'with: pip install "{requirement}"'
    )
