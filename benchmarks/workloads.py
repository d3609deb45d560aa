"""The workloads of the benchmarks, generated with NumPy and SciPy alone.

Pseudo-coordinates come from geometry, never from noise: how a node's edges share
control points decides the cost.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.spatial import ConvexHull, Delaunay, KDTree

# Edges `[E, 2]`, their pseudo-coordinates `[E, D]`, and the number of nodes.
Geometry = tuple[np.ndarray, np.ndarray, int]


@dataclasses.dataclass(frozen=True)
class Workload:
    nodes: np.ndarray  # [N, Cin] or [B, N, Cin]
    edges: np.ndarray  # [E, 2] int64
    pseudo: np.ndarray  # [E, D]
    kernel: np.ndarray  # [kernel_size**D, Cin, Cout]
    upstream: np.ndarray  # The gradient that arrives at the output.
    kernel_size: int
    degree: int
    aggregation: str


def workload(
    geometry: Geometry,
    channels: int,
    filters: int,
    kernel_size: int = 5,
    degree: int = 1,
    aggregation: str = "mean",
    signals: tuple[int, ...] = (),
) -> Workload:
    edges, pseudo, count = geometry
    rng = np.random.default_rng(0)
    points = kernel_size ** pseudo.shape[1]
    return Workload(
        rng.standard_normal((*signals, count, channels), np.float32),
        edges.astype(np.int64),
        pseudo.astype(np.float32),
        rng.standard_normal((points, channels, filters), np.float32) / channels**0.5,
        rng.standard_normal((*signals, count, filters), np.float32),
        kernel_size,
        degree,
        aggregation,
    )


def mesh(count: int = 6890) -> Geometry:
    points, faces = body(count)
    return _cartesian(points, _sides(faces))


def body(count: int = 6890) -> tuple[np.ndarray, np.ndarray]:
    """A closed, bumpy surface, with as many vertices and edges as a FAUST body.

    As on a body, most edges are far shorter than the longest. So it has about as many
    pairs of a node and a control point as a body has: 163,000 against 154,000.
    """
    heights = 1 - (2 * np.arange(count) + 1) / count
    angles = np.pi * (1 + 5**0.5) * np.arange(count)
    radii = np.sqrt(1 - heights**2)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], 1)
    points += np.random.default_rng(0).normal(0, 0.3 / count**0.5, points.shape)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    faces = ConvexHull(points).simplices
    bumps = 1 + 0.2 * np.sin(5 * points).prod(axis=1, keepdims=True)
    taper = np.exp(0.8 * points[:, 2:])
    return points * bumps * taper, faces


def terrain(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Random points of a square, in rows as a scan has them, and their triangles."""
    points = np.random.default_rng(0).random((count, 2))
    points = points[np.lexsort((points[:, 1], points[:, 0] // count**-0.5))]
    return points, Delaunay(points).simplices


def clouds(graphs: int, count: int, dimensions: int, neighbours: int) -> Geometry:
    """Points spread through a cube, each linked to its nearest neighbours."""

    def cloud(points: np.ndarray) -> Geometry:
        sources = KDTree(points).query(points, neighbours + 1)[1][:, 1:].ravel()
        targets = np.repeat(np.arange(count), neighbours)
        return _cartesian(points, np.stack([sources, targets], 1))

    points = np.random.default_rng(0).random((graphs, count, dimensions))
    return _union([cloud(part) for part in points])


def cortex(count: int = 32_492, size: int = 25) -> Geometry:
    """A hemisphere's mesh, whose edges are so short beside the kernel's range that they
    use the middle 27 of 25³ control points. `size=3` gives a kernel of those alone."""
    edges, pseudo, _ = mesh(count)
    return edges, 0.5 + (pseudo - 0.5) * 0.99 * 2 / (size - 1), count


def triangulations(graphs: int, count: int) -> Geometry:
    points = np.random.default_rng(0).random((graphs, count, 2))
    return _union([_cartesian(p, _sides(Delaunay(p).simplices)) for p in points])


def citations(count: int = 2708, links: int = 5278) -> Geometry:
    """A graph of Cora's size, whose long-tailed degrees are its coordinates."""
    rng = np.random.default_rng(0)
    fame = np.arange(1, count + 1) ** -0.6
    cited = rng.choice(count, links, p=rng.permutation(fame / fame.sum()))
    pairs = np.stack([np.arange(links) % count, cited], 1)
    edges = np.concatenate([pairs, pairs[:, ::-1]])
    edges = edges[np.argsort(edges[:, 1], kind="stable")]
    degrees = np.bincount(edges[:, 1])
    return edges, degrees[edges[:, :1]] / degrees.max(), count


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "mesh": lambda: workload(mesh(), 64, 64),
    "small": lambda: workload(clouds(64, 75, 2, 18), 32, 64),
    "cloud": lambda: workload(clouds(1, 20_000, 3, 16), 32, 32),
    "cora": lambda: workload(citations(), 1433, 16, kernel_size=2),
    "wide": lambda: workload(triangulations(16, 20), 1024, 1024, aggregation="max"),
    "shared": lambda: workload(mesh(), 32, 32, signals=(16,)),
    "events": lambda: workload(clouds(8, 25_000, 3, 16), 16, 32, kernel_size=8),
    "events/4": lambda: workload(clouds(2, 25_000, 3, 16), 16, 32, kernel_size=8),
    "cubic": lambda: workload(mesh(), 32, 32, degree=3),
    "aegnn": lambda: workload(clouds(1, 25_000, 3, 32), 32, 32, kernel_size=2),
    "aegnn/max": lambda: workload(clouds(1, 25_000, 3, 32), 32, 32, 2, 1, "max"),
    "dagr": lambda: workload(clouds(1, 50_000, 2, 16), 16, 16, aggregation="sum"),
    "cortex": lambda: workload(cortex(), 32, 32, kernel_size=25),
    "cortex/27": lambda: workload(cortex(size=3), 32, 32, kernel_size=3),
}
# The workloads on whose geometry several layers are stacked.
STACKS, STACK_DEPTH = ("mesh", "small", "cloud"), 4


def _sides(faces: np.ndarray) -> np.ndarray:
    sides = np.stack([faces.ravel(), np.roll(faces, 1, axis=1).ravel()], 1)
    return np.unique(np.concatenate([sides, sides[:, ::-1]]), axis=0)[:, ::-1]


def _cartesian(points: np.ndarray, edges: np.ndarray) -> Geometry:
    offsets = points[edges[:, 0]] - points[edges[:, 1]]
    return edges, offsets / (2 * np.abs(offsets).max()) + 0.5, len(points)


def _union(parts: list[Geometry]) -> Geometry:
    """Of graphs with equal numbers of nodes."""
    edges = [edges + index * count for index, (edges, _, count) in enumerate(parts)]
    pseudo = [part[1] for part in parts]
    return np.concatenate(edges), np.concatenate(pseudo), len(parts) * parts[0][2]
