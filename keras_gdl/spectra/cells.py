"""A point's Voronoi cell on its tangent plane, from its neighbours there.

The side towards the neighbour `p` lies on the line `p / 2 + t p⊥`. Its length in `t` is
the side over the edge, which is that edge's cotangent weight.
"""

import numpy as np


def planes(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ascending variances of `[n, k, 3]` offsets and the origin, and their axes."""
    spread = offsets - offsets.sum(axis=1, keepdims=True) / (offsets.shape[1] + 1)
    return np.linalg.eigh(spread.swapaxes(1, 2) @ spread)


def side_ends(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each side starts and ends, for `[n, k, 2]` neighbours. Where the first
    isn't below the second, there is no side.

    Each other neighbour `q` ends it, from the left or the right, at
    `t = (q - p) · q / (2 p⊥ · q)`.
    """
    others = flat.swapaxes(1, 2)
    along = np.square(flat).sum(axis=2)[:, None] - flat @ others
    across = 2 * turned(flat) @ others
    itself = np.arange(flat.shape[1])
    along[:, itself, itself], across[:, itself, itself] = 1, 0
    with np.errstate(divide="ignore", invalid="ignore"):
        ends, is_right = along / across, np.signbit(across)
    high = np.where(is_right, np.inf, ends).min(axis=2)
    return np.where(is_right, ends, -np.inf).max(axis=2), high


def turned(flat: np.ndarray) -> np.ndarray:
    return flat[..., ::-1] * [-1, 1]
