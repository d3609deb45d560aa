"""Awkward batches of points, and what brute force finds in them."""

import math
from fractions import Fraction

import numpy as np

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice": lambda rng, shape: rng.integers(5, size=shape),
    "rounded lattice": lambda rng, shape: rng.integers(7, size=shape) * 0.1,
    "few places": lambda rng, shape: rng.normal(size=(3, shape[1]))[
        rng.integers(3, size=shape[0])
    ],
    "all equal": lambda rng, shape: np.full(shape, 0.3),
    "far away": lambda rng, shape: rng.normal(size=shape) + 4e6,
    "far outliers": lambda rng, shape: (
        rng.normal(size=shape)
        * rng.choice([1, 1e4, 1e14], (shape[0], 1), p=[0.94, 0.03, 0.03])
    ),
    "uneven": lambda rng, shape: (
        rng.normal(size=shape) * 10 ** rng.uniform(-6, 0, (shape[0], 1))
        + rng.integers(3, size=(shape[0], 1))
    ),
}
# Of the graphs' sources and targets. All graphs lie in the same place.
SIZES = [
    ([], []),
    ([0], [3]),
    ([1], [0]),
    ([3, 0, 150, 1, 0, 70], [40, 2, 9, 5, 0, 0, 1]),
]


def draw(kind, sizes, axes=3, dtype="float32", is_shuffled=False, seed=0):
    rng, batch = np.random.default_rng(seed), {}
    names = [("positions", "graph_ids"), ("targets", "target_ids")]
    for (name, ids_name), counts in zip(names, sizes, strict=True):
        ids = np.repeat(np.arange(len(counts)), np.array(counts, int))
        batch[ids_name] = rng.permutation(ids) if is_shuffled else ids
        batch[name] = KINDS[kind](rng, (len(ids), axes)).astype(dtype)
    batch["x"] = rng.normal(size=(len(batch["positions"]), 2)).astype(dtype)
    return batch


def squared_distances(points, point):
    """A cumulative sum adds axis after axis, in the points' own type."""
    return np.cumsum((points - point) ** 2, axis=1)[:, -1]


def nearest_edges(k, radius, positions, graph_ids, targets=None, target_ids=None):
    is_self = targets is None
    if is_self:
        targets, target_ids = positions, graph_ids
    edges = []
    for target, (point, graph) in enumerate(zip(targets, target_ids, strict=True)):
        squares = squared_distances(positions, point)
        fits = (graph_ids == graph) & (squares <= (radius or math.inf) ** 2)
        order = np.argsort(squares, kind="stable")
        sources = [s for s in order[fits[order]] if not (is_self and s == target)]
        edges += [(source, target) for source in sources[:k]]
    return np.array(edges, np.int64).reshape(-1, 2)


def interpolation(k, x, positions, targets, graph_ids, target_ids):
    edges = nearest_edges(k, None, positions, graph_ids, targets, target_ids)
    result = np.zeros((len(targets), x.shape[1]))
    for target in np.unique(edges[:, 1]):
        sources = edges[edges[:, 1] == target, 0]
        squares = squared_distances(positions[sources].astype(float), targets[target])
        weights = squares == 0 if squares.min() == 0 else 1 / squares
        result[target] = np.average(x[sources], 0, weights)
    return result


def farthest_point_clusters(ratio, positions, graph_ids):
    clusters = np.full(len(positions), -1)
    for graph in np.unique(graph_ids):
        points = positions[graph_ids == graph]
        rows = [squared_distances(points, points[0])]
        gaps = rows[0]
        while len(rows) < Fraction(str(ratio)) * len(points) and gaps.max() > 0:
            rows.append(squared_distances(points, points[gaps.argmax()]))
            gaps = np.minimum(gaps, rows[-1])
        clusters[graph_ids == graph] = clusters.max() + 1 + np.argmin(rows, axis=0)
    return clusters
