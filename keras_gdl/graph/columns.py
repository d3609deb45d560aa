"""One array of several graphs, joined in the one type that a model takes for it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

# Booleans, integers, floats, and floats that need 64 bits: each holds those before it.
_KINDS = "bifd"


class Column(NamedTuple):
    """What the graphs' arrays of one name have in common."""

    kind: str
    row_shape: tuple[int, ...]
    # An array without rows, such as `[]`, says little about the other two.
    has_rows: bool
    # A graph that has the array.
    number: int

    @classmethod
    def of(cls, rows: np.ndarray, number: int) -> "Column":
        kind = rows.dtype.kind.replace("u", "i")
        return cls(kind, rows.shape[1:], len(rows) > 0, number)

    def dtype(self, floats: str) -> np.dtype:
        return np.dtype(
            {"b": "bool", "i": "int64", "f": floats, "d": "float64"}[self.kind]
        )


def common_column(columns: Iterable[Column]) -> Column:
    """The first that has rows, widened to hold the others."""
    given = list(columns)
    filled = [column for column in given if column.has_rows] or given[:1]
    return filled[0]._replace(kind=max((c.kind for c in filled), key=_KINDS.index))


def join_rows(
    what: str, arrays: Sequence[np.ndarray], numbers: Sequence[int], column: Column
) -> np.ndarray:
    """Concatenates, with no loss. `what` and `numbers` name the arrays in errors."""
    filled = [array for array in arrays if len(array)]
    if not filled:
        return np.empty((0, *column.row_shape), bool)
    try:
        return np.concatenate(filled)
    except ValueError:
        shapes = {
            array.shape[1:]: number
            for number, array in zip(numbers, arrays, strict=True)
            if len(array)
        }
        received = " and ".join(f"{s} for graph {n}" for s, n in [*shapes.items()][:2])
        raise ValueError(
            f"The rows of {what} must have one shape for all graphs. Received: "
            f"{received}."
        ) from None


def narrowed(what: str, rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`rows` in `dtype`, with an error if it can't hold them."""
    if rows.dtype == dtype:
        return rows
    with np.errstate(invalid="ignore", over="ignore"):
        result = rows.astype(dtype, copy=False)
    if np.can_cast(rows.dtype, dtype) or not rows.size:
        return result
    if dtype.kind == "f":
        if not np.isfinite([result.min(), result.max()]).all():
            _check_range(what, rows, result)
    elif (changed := result != rows).any():
        raise ValueError(
            f"{what} must fit into {dtype}, the type that the first graphs gave it. "
            f"Received: {rows[changed][0]}. Give it one type in all graphs, such as "
            "float."
        )
    return result


def _check_range(what: str, rows: np.ndarray, result: np.ndarray) -> None:
    if (overflown := np.isfinite(rows) & np.isinf(result)).any():
        raise ValueError(
            f"{what} must fit into {result.dtype}. Received: {rows[overflown][0]}. "
            "Scale it down."
        )
