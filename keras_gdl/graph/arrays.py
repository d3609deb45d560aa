"""Turns a user's values into checked, read-only arrays."""

import mmap
from typing import Any

import numpy as np

from keras_gdl.arguments import check_edge_layout, check_index_type

# The names that a batch uses, which a user's own data can't have.
RESERVED = (
    *("nodes", "edges", "positions", "edge_weights", "pseudo"),
    *("graph_ids", "graph_sizes"),
)


def as_numbers(name: str, values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(
            f"`{name}` must have no masked entries. Choose a value for them with "
            "`filled`, or leave their rows out."
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"`{name}` must be a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"`{name}` must be a dense array of real numbers. Received: "
            f"{type(values).__name__} of dtype {array.dtype}."
        )
    return array


def as_floats(name: str, values: Any, rank: int, finite: bool = False) -> np.ndarray:
    """float32, or float64 for what that can't hold. A vector serves as one column."""
    array = as_numbers(name, values)
    if rank == 2 and array.ndim == 1:
        array = array[:, None]
    if array.ndim != rank:
        raise ValueError(
            f"`{name}` must have {rank} axes. Received: shape {array.shape}."
        )
    # The extremes tell, and need no array of the same size.
    if finite and array.size and not np.isfinite([array.min(), array.max()]).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(
            f"`{name}` must be finite. Received: {array[row]} in row {row}."
        )
    return frozen(array, float_type_of(array))


def float_type_of(array: np.ndarray) -> type[np.floating]:
    if array.dtype.kind == "f":
        return np.float64 if array.itemsize > 4 else np.float32
    is_exact = not array.size or -(2**24) <= array.min() <= array.max() <= 2**24
    return np.float32 if is_exact else np.float64


def as_edges(values: Any) -> np.ndarray:
    edges = as_numbers("edges", values)
    if edges.shape in ((0,), (0, 2)):
        edges = np.empty((0, 2), np.int64)
    check_edge_layout(edges.shape, edges.dtype.name)
    return frozen(edges, np.int64)


def as_faces(values: Any) -> np.ndarray:
    faces = as_numbers("faces", values)
    if faces.shape in ((0,), (0, 3)):
        faces = np.empty((0, 3), np.int64)
    if faces.ndim != 2 or faces.shape[1] < 3:
        raise ValueError(
            "`faces` must have shape [num_faces, corners], with at least 3 corners. "
            f"Received: shape {faces.shape}."
        )
    check_index_type("faces", faces.dtype.name)
    return frozen(faces, np.int64)


def as_selection(
    name: str, values: Any, count: int, may_repeat: bool = False
) -> np.ndarray:
    """The indices of some of `count` nodes, from indices or a mask."""
    chosen = as_numbers(name, values)
    is_mask = chosen.dtype == bool
    if chosen.ndim != 1 or (is_mask and len(chosen) != count):
        raise ValueError(
            f"`{name}` must be a list of indices, or a mask with an entry for each of "
            f"the {count} nodes. Received: shape {chosen.shape}."
        )
    if is_mask or not len(chosen):
        return np.flatnonzero(chosen)
    # As indices, a mask of integers would name two nodes again and again.
    is_binary = len(chosen) == count and np.isin(chosen, [0, chosen.max()]).all()
    is_unlikely = may_repeat if count > 2 else chosen.itemsize == 1
    if chosen.dtype.kind == "f" or (is_binary and is_unlikely):
        raise ValueError(
            f"`{name}` must hold integers that are indices, or be a mask of type bool. "
            f"Received: {len(chosen)} values of type {chosen.dtype} for {count} nodes. "
            "For a mask, pass `mask.astype(bool)`."
        )
    check_indices(f"In `{name}`, entry", chosen[:, None], count)
    return chosen.astype(np.int64)


def check_indices(row_name: str, indices: np.ndarray, num_nodes: int) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= num_nodes):
        row, column = np.argwhere((indices < 0) | (indices >= num_nodes))[0]
        raise ValueError(
            f"{row_name} {row} has node {indices[row, column]}, outside the valid "
            f"range [0, {num_nodes})."
        )


def frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only array that nobody else can write to.

    Another graph's is shared, and so is a file that is mapped for reading.
    """
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    is_mapped = isinstance(owner.base, mmap.mmap) and memoryview(owner.base).readonly
    is_sealed = array.flags.owndata and not array.flags.writeable
    is_safe = (is_mapped or is_sealed) and array.flags.c_contiguous
    array = np.asarray(array, dtype) if is_safe else np.array(array, dtype, order="C")
    return sealed(array)


def sealed(array: np.ndarray) -> np.ndarray:
    """Makes a new array read-only, so that `frozen` needn't copy it."""
    array.flags.writeable = False
    return array
