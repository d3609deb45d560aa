"""Writes Wavefront OBJ, with all digits."""

import warnings
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from keras_gdl.files.columns import chunks
from keras_gdl.files.contents import unit_colors


def write(
    stream: BinaryIO,
    positions: np.ndarray,
    faces: np.ndarray,
    attributes: Mapping[str, np.ndarray],
) -> None:
    held = {
        name: rows
        for name, rows in attributes.items()
        if name in ("normals", "colors") and rows.shape[1:] == (3,)
    }
    if others := [name for name in attributes if name not in held]:
        warnings.warn(
            f"OBJ holds only normals and colors, so the file lacks {others}. Write "
            "PLY to keep them.",
            stacklevel=4,
        )

    def lines(pattern: str, *tables: np.ndarray) -> None:
        for part in chunks(len(tables[0])):
            rows = np.hstack([table[part] for table in tables])
            stream.write(
                (f"{pattern}\n" * len(rows)).format(*rows.ravel().tolist()).encode()
            )

    if "colors" in held:
        lines("v {} {} {} {:.9g} {:.9g} {:.9g}", positions, unit_colors(held["colors"]))
    else:
        lines("v {} {} {}", positions)
    if "normals" in held:
        lines("vn {} {} {}", held["normals"].astype(float))
        lines("f" + " {}//{}" * faces.shape[1], faces.repeat(2, axis=1) + 1)
    else:
        lines("f" + " {}" * faces.shape[1], faces + 1)
