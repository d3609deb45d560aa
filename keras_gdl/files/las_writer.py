"""Writes LAS and LAZ: a source's points with some dimensions changed, or new ones."""

import io
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from keras_gdl.files import las, las_extras
from keras_gdl.files.columns import check_integers, chunks, columns_of, plain_type
from keras_gdl.files.contents import NORMALS, as_identifier, unit_colors
from keras_gdl.files.las_frame import Frame

_RGB = ("red", "green", "blue")
_MOST_STEPS, _MILLIMETRE = 2**31 - 2, -3


def write(
    stream: BinaryIO,
    positions: np.ndarray,
    attributes: Mapping[str, np.ndarray],
    like: Path | None,
    compress: bool,
) -> None:
    las.require_libraries()
    frame, points, descriptions = (
        _blank(positions, attributes) if like is None else _source(like, positions)
    )
    extras = las.extras_of(points, descriptions)
    standard = set(points.point_format.standard_dimension_names) - set("XYZ")
    present = standard | extras.keys()

    # Arrays that the source holds whole aren't cut into columns.
    whole = {k: a for k, a in attributes.items() if _match(k, extras)}
    rest = {k: a for k, a in attributes.items() if k not in whole}
    if "colors" in rest and standard.issuperset(_RGB):
        # Levels of 8 bits stay so, unless the colours have changed.
        levels = np.stack([points[name] for name in _RGB], axis=1)
        if np.array_equal(unit_colors(levels), rest["colors"]):
            del rest["colors"]
    fitting = (x for x in NORMALS if all(_match(name, present) for name in x))
    normals = next(fitting, ("NormalX", "NormalY", "NormalZ"))
    added: dict[str, np.ndarray] = {}
    written: dict[str, str] = {}
    for key, values in (whole | columns_of(positions, rest, normals, 65535)).items():
        name = _match(key, present)
        if name is None:
            added[key] = values
        elif written.setdefault(name, key) != key:
            raise ValueError(
                f"`{written[name]}` and `{key}` would both be written as `{name}`. "
                "Rename one in `node_data`"
            )
        elif name in extras:
            extras[name].set(key, values)
        elif not np.array_equal(points[name], values, equal_nan=True):
            _set_standard(points, name, values)
            if name == "return_number":
                frame.count_returns(values.astype(np.uint8))
    if compress and {"wavepacket_size", "scanner_channel"} <= standard:
        _refuse_mixed_waveforms(points)
    if added:
        frame.describe(_descriptions(added, extras, descriptions))

    old = points.array.view(np.uint8).reshape(len(points), -1)
    types = {name: plain_type(column) for name, column in added.items()}

    def rows() -> Iterator[np.ndarray]:
        for part in chunks(len(old)):
            new = [added[name][part, None].astype(x) for name, x in types.items()]
            yield np.hstack([old[part], *(column.view(np.uint8) for column in new)])

    size = old.shape[1] + sum(dtype.itemsize for dtype in types.values())
    standard_bytes = points.point_format.num_standard_bytes
    frame.write(stream, rows(), standard_bytes, size - standard_bytes, compress)


def _source(path: Path, positions: np.ndarray) -> tuple[Frame, Any, bytes]:
    try:
        with path.open("rb") as stream:
            points, descriptions = las.read_points(stream)
            frame = Frame(stream)
    except ValueError as error:
        raise ValueError(
            f"`like` must be a LAS file, and {path} isn't: {error}"
        ) from error
    cure = (
        "`like` must be the file that the points came from, and they must be all of "
        "them, unmoved and in its order. For any others, leave `like` out"
    )
    if len(points) != len(positions):
        raise ValueError(
            f"the graph has {len(positions):,} points, and {path} has {len(points):,}. "
            f"{cure}"
        )
    for part in chunks(len(points)):
        steps = np.stack([points.array[name][part] for name in "XYZ"], axis=1)
        theirs = steps * points.scales + points.offsets
        gaps = np.abs(positions[part] - theirs) - np.abs(points.scales) / 2
        if len(rows := np.argwhere(gaps > np.spacing(np.abs(positions[part])))):
            row = rows[0, 0]
            raise ValueError(
                f"point {part.start + row} lies at {positions[part][row].tolist()}, "
                f"but in {path} at {theirs[row].tolist()}. {cure}"
            )
    return frame, points, descriptions


def _blank(positions: np.ndarray, keys: Collection[str]) -> tuple[Frame, Any, bytes]:
    """LAS 1.4, in the smallest format that has the colours. All are single returns."""
    import laspy

    names = {key.lower() for key in keys}
    point_format = 8 if "nir" in names else 7 if names & {"colors", *_RGB} else 6
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.generating_software, header.global_encoding.wkt = "keras-gdl", True
    low, high = positions.min(axis=0).astype(float), positions.max(axis=0).astype(float)
    scale, header.offsets = _grid_of(positions, low, high)
    header.scales = np.full(3, scale)
    header.mins, header.maxs = (
        np.rint((x - header.offsets) / scale) * scale + header.offsets
        for x in (low, high)
    )
    header.point_count = header.number_of_points_by_return[0] = len(positions)
    points = laspy.ScaleAwarePointRecord.zeros(len(positions), header=header)
    for name, column, offset in zip("XYZ", positions.T, header.offsets, strict=True):
        points.array[name] = np.rint((column.astype(float) - offset) / scale)
    for name in ("return_number", "number_of_returns"):
        points[name] = np.ones(len(points), np.uint8)
    header.write_to(stream := io.BytesIO())
    return Frame(stream), points, b""


def _grid_of(
    positions: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[float, np.ndarray]:
    """LAS stores 32-bit steps from an offset. The step is the largest power of ten, up
    to 0.001, that loses nothing, or else the smallest that spans the points."""
    extent = float((high - low).max())
    finest = math.ceil(math.log10(extent / _MOST_STEPS)) if extent else -15
    for power in range(max(finest, _MILLIMETRE), finest - 1, -1):
        scale = 10.0**power
        offsets = np.rint((low + high) / 2 / scale) * scale
        parts = (positions[part] for part in chunks(len(positions)))
        tolerance = 2 * np.spacing(np.maximum(-low, high).astype(positions.dtype))
        if all(
            (
                np.abs(np.rint((x - offsets) / scale) * scale + offsets - x)
                <= tolerance
            ).all()
            for x in parts
        ):
            return scale, offsets
    if finest > _MILLIMETRE:
        raise ValueError(
            f"the positions span {extent:g}, so LAS would round them to steps of "
            f"{scale:g}. Leave out any stray points, or write PLY"
        )
    return scale, offsets


def _match(key: str, names: Collection[str]) -> str | None:
    """The dimension that `Graph.from_file` would read under this key."""
    found = [name for name in names if as_identifier(name).lower() == key.lower()]
    exact = [name for name in found if as_identifier(name) == key]
    return next(iter(exact), found[0] if len(found) == 1 else None)


def _set_standard(points: Any, name: str, values: np.ndarray) -> None:
    form = points.point_format
    dimension = form.dimension_by_name(name)
    dtype = np.dtype(dimension.dtype or "u1")
    cure = (
        f"That is all that LAS's point format {form.id} has room for. Under another "
        "name, it is written as an extra dimension"
    )
    if dtype.kind != "f":
        check_integers(name, values, dimension.min, dimension.max, cure)
    elif (np.isfinite(values) & (np.abs(values) > dimension.max)).any():
        raise ValueError(f"`{name}` must fit into {dtype}. {cure}")
    points[name] = values.astype(dtype)


def _refuse_mixed_waveforms(points: Any) -> None:
    if (
        np.ptp(np.asarray(points["scanner_channel"]))
        and points["wavepacket_size"].any()
    ):
        raise ValueError(
            "lazrs changes the wave packets when it compresses points of several "
            "scanner channels. Write LAS instead of LAZ"
        )


def _descriptions(
    added: Mapping[str, np.ndarray], extras: Mapping[str, Any], present: bytes
) -> bytes:
    """Those that must follow the source's."""
    plain = [extra.rows.shape[1] for extra in extras.values() if not extra.is_described]
    if len(extras) - len(plain) < len(present) // las_extras.DESCRIPTION.size:
        raise ValueError(
            "`like` describes extra dimensions that its points have no bytes for, so "
            f"no reader could find {list(added)} behind them. Write only dimensions "
            "that it has, or leave `like` out"
        )
    new = [las_extras.description_of(n, plain_type(x)) for n, x in added.items()]
    return b"".join([las_extras.description_of_bytes(sum(plain)), *new])
