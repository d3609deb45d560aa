"""The layout of a B-spline kernel."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from keras_gdl.arguments import check_choice, check_integer, per_axis

# The first three are also in custom_ops/basis.h.
MAX_DIMENSIONS = 5
MAX_DEGREE = 7
MAX_CONTROL_POINTS = 2**24
# Also in custom_ops/convolution.h.
MAX_DEPTHWISE_WEIGHTS = 2**30

AGGREGATIONS = ("mean", "sum", "max")

KernelSize = int | Sequence[int]
Closed = bool | Sequence[bool]


@dataclasses.dataclass(frozen=True)
class Spline:
    kernel_size: tuple[int, ...]
    degree: int
    closed: tuple[bool, ...]

    @classmethod
    def create(
        cls,
        kernel_size: KernelSize,
        degree: int,
        closed: Closed,
        dimensions: int | None = None,
    ) -> Self:
        """Checks a user's arguments, and repeats single values for each axis.

        Without `dimensions`, there are as many axes as the arguments list.
        """
        if dimensions is None:
            listed = [v for v in (kernel_size, closed) if np.ndim(v) > 0]
            dimensions = np.shape(listed[0])[0] if listed else 1
        if not 1 <= dimensions <= MAX_DIMENSIONS:
            raise ValueError(
                f"Pseudo-coordinates must have 1 to {MAX_DIMENSIONS} dimensions. "
                f"Received: {dimensions}."
            )
        sizes = per_axis(
            "kernel_size", kernel_size, dimensions, "the pseudo-coordinates"
        )
        flags = per_axis("closed", closed, dimensions, "the pseudo-coordinates")
        spline = cls(
            tuple(check_integer("kernel_size", size) for size in sizes),
            check_integer("degree", degree, high=MAX_DEGREE),
            tuple(bool(check_choice("closed", flag, (False, True))) for flag in flags),
        )
        if min(spline.cells) < 1:
            raise ValueError(
                "`kernel_size` must exceed `degree` on an open axis. Received: "
                f"kernel_size={kernel_size}, degree={degree}."
            )
        if spline.control_points > MAX_CONTROL_POINTS:
            raise ValueError(
                f"A kernel may have at most {MAX_CONTROL_POINTS:,} control points. "
                f"Received: kernel_size={spline.kernel_size}, which has "
                f"{spline.control_points:,}."
            )
        return spline

    @property
    def dimensions(self) -> int:
        return len(self.kernel_size)

    @property
    def control_points(self) -> int:
        return math.prod(self.kernel_size)

    @property
    def support(self) -> int:
        """How many basis functions are non-zero at one coordinate."""
        return (self.degree + 1) ** self.dimensions

    @property
    def cells(self) -> tuple[int, ...]:
        """How many knot intervals cover [0, 1] on each axis."""
        return tuple(
            size if closed else size - self.degree
            for size, closed in zip(self.kernel_size, self.closed, strict=True)
        )
