"""Warns of a number of modes that splits a repeated eigenvalue."""

import warnings

import numpy as np

# Shares of a value, and of the largest possible one, below which a gap is rounding.
# The first allows for weights that were float32.
_RELATIVE_GAP = 1e-6
RESOLUTION = 1e-14


def safe_cuts(values: np.ndarray, bound: float, total: int) -> np.ndarray:
    """The numbers of modes that keep whole eigenspaces, as far as `values` tell.

    `values` ascend from the kept end of a spectrum of `total` values in [0, bound].
    """
    is_gap = np.diff(values) > _RELATIVE_GAP * values[1:] + RESOLUTION * bound
    return np.flatnonzero(np.append(is_gap, len(values) == total)) + 1


def warn_if_unsafe(modes: int, cuts: np.ndarray, stacklevel: int) -> None:
    if modes in cuts:
        return
    cure = "It is repeated far beyond the cut-off, so keep many more modes."
    if len(cuts):
        below, above = cuts[cuts < modes][-1:], cuts[cuts > modes][:1]
        options = sorted([*below, *above], key=lambda cut: abs(cut - modes))
        cure = f"The nearest safe choice is modes={', then '.join(map(str, options))}."
    warnings.warn(
        f"The cut-off after {modes} modes lies inside a repeated eigenvalue, so the "
        f"modes kept depend on the solver. {cure}",
        stacklevel=stacklevel + 1,
    )
