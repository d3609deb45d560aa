"""Checks of plain arguments, with errors that give the rule and the value."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

Choice = TypeVar("Choice")


def check_integer(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_integer or value < low or (high is not None and value > high):
        rule = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"`{name}` must be an integer {rule}. Received: {value!r}.")
    return int(value)


def check_finite(name: str, value: Any) -> float:
    if not _is_finite(value):
        raise ValueError(f"`{name}` must be a finite number. Received: {value!r}.")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    if not _is_finite(value) or value <= 0:
        raise ValueError(f"`{name}` must be a positive number. Received: {value!r}.")
    return float(value)


def check_share(name: str, value: Any) -> float:
    if not _is_finite(value) or not 0 <= value <= 1:
        raise ValueError(f"`{name}` must be a number from 0 to 1. Received: {value!r}.")
    return float(value)


def per_axis(name: str, value: Any, dimensions: int, of: str) -> list[Any]:
    """One value for each axis, from one value or that many."""
    if np.ndim(value) == 0:
        return [np.asarray(value).item()] * dimensions
    if len(value) != dimensions:
        raise ValueError(
            f"`{name}` must be one value, or one for each of the {dimensions} "
            f"dimensions of {of}. Received: {value}."
        )
    return np.asarray(value).tolist()


def check_choice(name: str, value: Choice, choices: Collection[Any]) -> Choice:
    if value not in tuple(choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{name}` must be one of {listed}. Received: {value!r}.")
    return value


def check_edge_layout(shape: tuple[int | None, ...], dtype: str) -> None:
    """Checks the shape and type of `edges`, be it an array or a tensor."""
    if len(shape) != 2 or shape[1] not in (2, None):
        is_transposed = len(shape) == 2 and shape[0] == 2
        cure = " For a PyTorch Geometric `edge_index`, pass its transpose."
        raise ValueError(
            f"`edges` must have shape [num_edges, 2]. Received: shape {shape}."
            + (cure if is_transposed else "")
        )
    check_index_type("edges", dtype)


def check_index_type(name: str, dtype: str) -> None:
    if not dtype.startswith(("int", "uint")):
        raise ValueError(
            f"`{name}` must hold integers. Received: dtype {dtype}. Cast it to int64, "
            'or give its `keras.Input` dtype="int64".'
        )


def _is_finite(value: Any) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and math.isfinite(value)
