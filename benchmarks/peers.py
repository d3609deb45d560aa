"""Other libraries' continuous convolutions on the CPU, where they are installed.

Each gives None for a workload that it can't compute.
"""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import measure
from benchmarks.steps import Contender
from benchmarks.workloads import Workload

# A way is left out where its [N, K, C] tensor alone would take more bytes.
_LARGEST_TENSOR = 1.5e9


def pytorch(work: Workload) -> Contender | None:
    """For each of the forward pass and the step, the fastest plain way."""
    if not importlib.util.find_spec("torch"):
        return None
    import torch

    from benchmarks.gpu.pytorch import Peers

    peers, (points, *channels) = Peers(work, "cpu"), work.kernel.shape
    if work.nodes.size / channels[0] * points * min(channels) * 4 > _LARGEST_TENSOR:
        return None
    ways = peers.plain_ways() + ([] if work.aggregation == "max" else [peers.by_bmm])
    variables = [peers.nodes, *peers.layers[0]]

    def forward(way: Any) -> Any:
        with torch.no_grad():
            return peers.forward(way).swapaxes(0, 1).reshape(work.upstream.shape)

    def step(way: Any) -> Any:
        return torch.autograd.grad(peers.forward(way), variables, peers.upstream)

    return Contender(_fastest(forward, ways), _fastest(step, ways))


def open3d(work: Workload) -> Contender | None:
    """Its `continuous_conv`, which takes positions, and edges ordered by target."""
    dimensions = work.pseudo.shape[1]
    is_linear = work.degree == 1 and work.aggregation != "max" and work.nodes.ndim == 2
    if not (importlib.util.find_spec("open3d") and is_linear and dimensions > 1):
        return None
    if len(work.kernel) > 1000:  # It multiplies each node by every control point.
        return None
    import torch
    from open3d.ml.torch import ops

    positions = torch.tensor(np.pad(_positions(work), [(0, 0), (0, 3 - dimensions)]))
    grid = [1] * (3 - dimensions) + [work.kernel_size] * dimensions
    kernel = torch.tensor(work.kernel.reshape(*grid, *work.kernel.shape[1:]))
    nodes, none = torch.tensor(work.nodes), torch.empty(0)
    sources, targets = work.edges[np.argsort(work.edges[:, 1], kind="stable")].T
    starts = np.searchsorted(targets, np.arange(len(nodes) + 1))
    lists = torch.tensor(sources, dtype=torch.int32), none, torch.tensor(starts)
    convolve = functools.partial(
        ops.continuous_conv,
        *(kernel.requires_grad_(), positions, torch.ones(1, 1), torch.zeros(3)),
        *(positions, nodes.requires_grad_(), none, *lists),
        align_corners=True,
        coordinate_mapping="identity",
        normalize=work.aggregation == "mean",
    )
    return _contender(convolve, [nodes, kernel], work)


def pyg(work: Workload) -> Contender | None:
    if work.nodes.ndim == 3:
        return None
    try:
        import torch
        from torch_geometric.nn import SplineConv

        # This raises too without PyG's kernels: torch_spline_conv, or pyg-lib from 2.8.
        layer = SplineConv(
            *(*work.kernel.shape[1:], work.pseudo.shape[1], work.kernel_size),
            degree=work.degree,
            aggr=work.aggregation,
            root_weight=False,
            bias=False,
        )
    except ImportError:
        return None
    layer.weight.data = torch.tensor(work.kernel)
    nodes = torch.tensor(work.nodes, requires_grad=True)
    inputs = (nodes, torch.tensor(work.edges.T), torch.tensor(work.pseudo))
    return _contender(lambda: layer(*inputs), [nodes, layer.weight], work)


def _contender(
    convolve: Callable[[], Any], variables: Any, work: Workload
) -> Contender:
    import torch

    upstream = torch.tensor(work.upstream)
    return Contender(
        torch.no_grad()(convolve),
        lambda: torch.autograd.grad(convolve(), variables, upstream),
    )


def _fastest(run: Callable[[Any], Any], ways: Sequence[Any]) -> Callable[[], Any]:
    calls = {way: functools.partial(run, way) for way in ways}
    times = measure.timings(calls, rounds=1, turn=0.2)
    return calls[min(ways, key=lambda way: times[way].seconds)]


def _positions(work: Workload) -> np.ndarray:
    """Points whose offsets are the coordinates less 1/2, by a walk along the edges."""
    count, (sources, targets) = len(work.nodes), work.edges.T
    numbers = sparse.csr_array(
        (np.arange(len(sources)) + 1, (sources, targets)), (count,) * 2
    )
    signed = numbers - numbers.T + numbers.T.multiply(numbers > 0)
    parts = sparse.csgraph.connected_components(numbers, directed=False)[1]
    positions = np.zeros((count, work.pseudo.shape[1]))
    for first in np.unique(parts, return_index=True)[1]:
        order, parents = sparse.csgraph.breadth_first_order(numbers, first, False)
        edges = signed[order[1:], parents[order[1:]]]
        offsets = np.sign(edges)[:, None] * (work.pseudo[abs(edges) - 1] - 0.5)
        for node, offset in zip(order[1:], offsets, strict=True):
            positions[node] = positions[parents[node]] + offset
    return positions.astype("float32")
