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
    for pair in pairs:
        for a, b in zip(*map(_chunks, pair), strict=True):
            keys[start : start + len(a)] = np.minimum(
                a, b, dtype=np.int64
            ) << bits | np.maximum(a, b)
            start += len(a)
    keys.sort()
    parts, last = [keys[:0]], -1
    for chunk in _chunks(keys):
        links, last = chunk[np.diff(chunk, prepend=last) != 0], chunk[-1]
        reverses = (links & mask) << bits | links >> bits
        is_link = reverses != links
        parts += [links if keep_loops else links[is_link], reverses[is_link]]
    keys = np.concatenate(parts)
    del parts
    keys.sort()
    edges = np.empty((len(keys), 2), np.int64)
    for chunk, rows in zip(_chunks(keys), _chunks(edges), strict=True):
        rows[:, 0], rows[:, 1] = chunk & mask, chunk >> bits
    edges.flags.writeable = False  # So a graph needn't copy it.
    return edges


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    """Their temporary arrays stay in the cache."""
    return [array[start : start + 16384] for start in range(0, len(array), 16384)]
