"""The edges of a mesh."""

import numpy as np


def edges_of_faces(
    faces: np.ndarray, num_nodes: int, lines: np.ndarray | None = None
) -> np.ndarray:
    """The polygons' sides, and the `[L, 2]` lines, once in each direction."""
    pairs = [(faces[:, n - 1], faces[:, n]) for n in range(faces.shape[1])]
    if lines is not None:
        pairs.append((lines[:, 0], lines[:, 1]))
    return _both_ways(pairs, num_nodes, keep_loops=False)


def symmetrized(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """The distinct edges and their reverses, ordered by target and then by source."""
    return _both_ways([(edges[:, 0], edges[:, 1])], num_nodes, keep_loops=True)


def _both_ways(
    pairs: list[tuple[np.ndarray, np.ndarray]], num_nodes: int, keep_loops: bool
) -> np.ndarray:
    """An edge is sorted as one integer, with its target in the high bits.

    Most sides are in two faces, so duplicates go before the reverses come.
    """
    bits = int(num_nodes).bit_length()
    mask = (1 << bits) - 1
    keys, start = np.empty(sum(len(a) for a, _ in pairs), np.int64), 0
    for a, b in pairs:
        part = np.minimum(a, b, out=keys[start : start + len(a)])
        part <<= bits
        part |= np.maximum(a, b)
        start += len(a)
    keys.sort()
    keys = keys[np.append(keys[1:] != keys[:-1], True)] if len(keys) else keys
    reverses = (keys & mask) << bits | keys >> bits
    is_link = reverses != keys
    if not is_link.all():
        keys, reverses = keys if keep_loops else keys[is_link], reverses[is_link]
    keys = np.concatenate([keys, reverses])
    del reverses
    keys.sort()
    edges = np.empty((len(keys), 2), np.int64)
    np.bitwise_and(keys, mask, out=edges[:, 0])
    np.right_shift(keys, bits, out=edges[:, 1])
    edges.flags.writeable = False  # So a graph needn't copy it.
    return edges
