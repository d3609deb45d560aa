"""How data falls on a kernel, and how to fit one kernel to another. On the host."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import sparse

from keras_gdl.arguments import check_integer
from keras_gdl.graph import arrays
from keras_gdl.ops.spline import basis
from keras_gdl.ops.spline.layout import Closed, Spline

MAX_FITTED_SIZE = 512

_VALUES_AT_ONCE = 2**22
_SAMPLES_PER_CELL = 16
# Values in one bin count as one. A grid's fractions fall in the middle of these bins.
_BINS = 720
# A control point is trained if it gets this much of an even share, and this many edges.
_LEAST_SHARE, _LEAST_EDGES = 0.1, 10


def suggest_kernel_size(
    pseudo: Any, degree: int = 1, closed: Closed = False, max_size: int = 8
) -> tuple[int, ...]:
    """The finest kernel that the data can train, as one size for each axis.

    No axis gets more control points than it has distinct values. Within that, the size
    is the largest at which half of the control points each get ten edges' worth of
    weight, and a tenth of an even share. Start a search on validation data from there.

    Args:
        pseudo: `[E, D]` or `[E]` coordinates of a data set, or of a fair sample of it.
        degree: The B-splines' degree.
        closed: Whether an axis is periodic: one value, or one for each axis.
        max_size: The largest size to consider. The smallest is `degree + 1`.

    Example:

    >>> grid = gdl.Graph.from_grid((9, 9), radius=2)
    >>> gdl.suggest_kernel_size(gdl.layers.Cartesian()(grid.positions, grid.edges))
    (5, 5)
    """
    pseudo = as_coordinates(pseudo)
    smallest = check_integer("degree", degree) + 1
    max_size = check_integer("max_size", max_size, smallest, MAX_FITTED_SIZE)
    spline = Spline.create(smallest, degree, closed, pseudo.shape[1])
    limits = np.clip(
        [*map(_count_distinct, pseudo.T, spline.closed)], smallest, max_size
    )
    for size in range(limits.max(), smallest, -1):
        finer = dataclasses.replace(
            spline, kernel_size=tuple(np.minimum(limits, size).tolist())
        )
        if finer.control_points / 2 * _LEAST_EDGES > len(pseudo):
            continue
        enough = max(_LEAST_SHARE / finer.control_points, _LEAST_EDGES / len(pseudo))
        if np.mean(usage(pseudo, finer) >= enough) >= 0.5:
            return finer.kernel_size
    return spline.kernel_size


def as_coordinates(pseudo: Any, dimensions: int | None = None) -> np.ndarray:
    pseudo = arrays.as_floats("pseudo", pseudo, 2, finite=True)
    if not len(pseudo) or dimensions not in (None, pseudo.shape[1]):
        raise ValueError(
            f"`pseudo` must have shape [num_edges, {dimensions or 'D'}], with at least "
            f"one edge. Received: shape {pseudo.shape}."
        )
    return pseudo


def usage(pseudo: np.ndarray, spline: Spline) -> np.ndarray:
    """`[K]` the mean of each basis function."""
    total = np.zeros(spline.control_points)
    step = _VALUES_AT_ONCE // spline.support
    for start in range(0, len(pseudo), step):
        total += _design_matrix(pseudo[start : start + step], spline).sum(axis=0)
    return total / len(pseudo)


def evaluate(kernel: np.ndarray, pseudo: np.ndarray, spline: Spline) -> np.ndarray:
    """`g(pseudo)`, for a kernel of any shape `[K, ...]`."""
    values = _design_matrix(pseudo, spline) @ kernel.reshape(len(kernel), -1)
    return values.reshape(len(pseudo), *kernel.shape[1:])


def refit(kernel: np.ndarray, old: Spline, new: Spline) -> np.ndarray:
    """The kernel of layout `new` that is closest in the mean square over [0, 1]^D.

    The basis is a product over the axes, so each axis is fitted by itself.
    """
    if max(old.kernel_size + new.kernel_size) > MAX_FITTED_SIZE:
        raise ValueError(
            f"A kernel can be refitted with up to {MAX_FITTED_SIZE} control points on "
            f"an axis. Received: from {old.kernel_size} to {new.kernel_size}."
        )
    grid = kernel.reshape(*old.kernel_size[::-1], *kernel.shape[1:])
    for axis in range(old.dimensions):
        count = _SAMPLES_PER_CELL * max(old.cells[axis], new.cells[axis])
        samples = (np.arange(count)[:, None] + 0.5) / count
        before, after = (
            _design_matrix(samples, _axis(s, axis)).toarray() for s in (old, new)
        )
        change, place = (
            np.linalg.lstsq(after, before, rcond=None)[0],
            -kernel.ndim - axis,
        )
        grid = np.moveaxis(np.tensordot(change, grid, (1, place)), 0, place)
    return grid.reshape(-1, *kernel.shape[1:])


def _count_distinct(values: np.ndarray, closed: bool) -> int:
    bins = np.round((values % 1 if closed else values.clip(0, 1)) * _BINS)
    return len(np.unique(bins % _BINS if closed else bins))


def _axis(spline: Spline, axis: int) -> Spline:
    return Spline((spline.kernel_size[axis],), spline.degree, (spline.closed[axis],))


def _design_matrix(pseudo: np.ndarray, spline: Spline) -> sparse.csr_array:
    """`[E, K]` the basis functions' values, rounded as for `pseudo`'s type."""
    located = basis.evaluate(tf.constant(pseudo), spline)
    values, points = (part.numpy().ravel() for part in located)
    rows = np.arange(len(pseudo)).repeat(spline.support)
    return sparse.csr_array(
        (values, (rows, points)), (len(pseudo), spline.control_points), np.float64
    )
