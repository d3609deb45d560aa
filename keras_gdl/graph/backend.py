"""The few operations through which one formula serves both arrays and tensors.

Such a formula takes a `Backend`, and otherwise uses operators alone. `NUMPY` is here,
and `TENSORFLOW` is in `keras_gdl.ops.backend`, so that the host needs no TensorFlow.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any  # An array or a tensor.


class Backend(NamedTuple):
    """Operations along the first axis. An empty segment gives 0."""

    gather: Callable[[Array, Array], Array]
    concatenate: Callable[[list[Array]], Array]
    indices_where: Callable[[Array], Array]
    cast: Callable[[Array, Any], Array]
    rsqrt: Callable[[Array], Array]
    segment_sum: Callable[[Array, Array, Any], Array]
    # Of integers that are not negative.
    segment_max: Callable[[Array, Array, Any], Array]


def _segment_sum(values: np.ndarray, segments: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(segments, values, count).astype(np.float64, copy=False)


def _segment_max(values: np.ndarray, segments: np.ndarray, count: int) -> np.ndarray:
    best = np.zeros(count, values.dtype)
    np.maximum.at(best, segments, values)
    return best


NUMPY = Backend(
    gather=np.take,
    concatenate=np.concatenate,
    indices_where=np.flatnonzero,
    cast=np.asarray,
    rsqrt=lambda values: values**-0.5,
    segment_sum=_segment_sum,
    segment_max=_segment_max,
)
