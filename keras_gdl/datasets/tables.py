"""Reads the text tables of the data sets."""

import gzip
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np


def read_table(
    path: Path, dtype: Any, delimiter: str | None, if_ragged: str = ""
) -> np.ndarray:
    """`[rows, columns]` from a text file, which may be gzipped. Skips blank lines."""
    contents, lines = path.read_bytes(), []
    try:
        contents = gzip.decompress(contents) if path.suffix == ".gz" else contents
        lines = [x for x in contents.decode("utf-8-sig").splitlines() if x.strip()]
        with warnings.catch_warnings(action="ignore"):  # About a table without rows.
            return np.loadtxt(lines, dtype, None, delimiter, ndmin=2)  # No comments.
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        cause = str(error)
        widths = np.array([len(line.split(delimiter)) for line in lines])
        if len(odd := np.flatnonzero(widths != widths[:1])):
            cause = (
                f"row {odd[0] + 1} has {widths[odd[0]]} values, but the first has "
                f"{widths[0]}. {if_ragged or 'The file may be cut.'}"
            )
        raise ValueError(f"Can't read {path}: {cause}") from error
