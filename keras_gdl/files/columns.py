"""What the writers share: arrays as named columns, in types that hold them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from keras_gdl.files.contents import unit_colors

# Rows written at a time, so that temporary arrays stay small.
_CHUNK = 2**18


def chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))


def columns_of(
    positions: np.ndarray,
    attributes: Mapping[str, np.ndarray],
    normals: Sequence[str],
    white: int,
) -> dict[str, np.ndarray]:
    """One number for each point under each name, as viewers want them.

    `normals` are the names of those three columns, and `white` is a colour's top level.
    """
    columns = {}
    for key, rows in attributes.items():
        table = rows.reshape(len(rows), -1)
        names: Sequence[str] = [f"{key}_{n}" for n in range(table.shape[1])]
        if rows.ndim == 1:
            names = [key]
        elif key == "normals" and rows.shape[1:] == (3,):
            names = normals
        elif key == "colors" and rows.shape[1:] == (3,):
            levels = np.rint(unit_colors(rows) * white)
            names = "red", "green", "blue"
            table = levels.astype(np.min_scalar_type(white))
        for name, column in zip(names, table.T, strict=True):
            if name.lower() in ("x", "y", "z"):
                if np.array_equal(column, positions[:, "xyz".index(name.lower())]):
                    continue
            elif name not in columns:
                columns[name] = column
                continue
            raise ValueError(
                f"`{key}` would be written as `{name}`, which the file has already. "
                "Rename it in `node_data`"
            )
    return columns


def check_integers(
    name: str, values: np.ndarray, low: int, high: int, cure: str
) -> None:
    # Python compares its numbers exactly, whatever their types.
    is_whole = values.dtype.kind != "f" or (values == np.rint(values)).all()
    if is_whole and low <= values.min().item() and values.max().item() <= high:
        return
    exact = values.astype(np.longdouble)
    row = np.argwhere(~((exact >= low) & (exact <= high) & (exact % 1 == 0)))[0, 0]
    raise ValueError(
        f"`{name}` must hold whole numbers from {low:,} to {high:,}, but point {row} "
        f"has {values[row]}. {cure}"
    )


def plain_type(values: np.ndarray) -> np.dtype:
    """Little-endian, and one that both PLY and LAS have, but for 64-bit integers."""
    if values.dtype.kind == "f":
        return np.dtype("<f4" if values.itemsize <= 4 else "<f8")
    return np.dtype("u1") if values.dtype == bool else values.dtype.newbyteorder("<")
