"""The peers: SplineConv in plain PyTorch, four ways, and PyTorch Geometric's."""

import functools
import importlib.util
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from benchmarks.gpu.stacks import Stack
from benchmarks.workloads import Workload

# Takes `[N, B, Cin]` nodes and the kernel, and returns `[N, B, Cout]`.
Way = Callable[[Tensor, Tensor], Tensor]


class Peers:
    """A workload or a stack on a device. A step evaluates the basis once."""

    def __init__(self, work: Workload | Stack, device: str) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(np.ascontiguousarray(array), device=device)

        self.workload = workload = work.layer if isinstance(work, Stack) else work
        self.nodes = tensor(_nodes_first(workload.nodes)).requires_grad_()
        arrays, depth = [workload.kernel], 1
        if isinstance(work, Stack):
            arrays, depth = [*arrays, work.root_kernel, work.bias], work.depth
        self.layers = [
            [tensor(array).requires_grad_() for array in arrays] for _ in range(depth)
        ]
        self.basis: tuple[Tensor, Tensor] | None = None
        self.upstream = tensor(_nodes_first(workload.upstream))
        self.edge_index, self.pseudo = tensor(workload.edges.T), tensor(workload.pseudo)
        self.sources, self.targets = self.edge_index
        order, axes = workload.degree + 1, np.arange(workload.pseudo.shape[1])
        steps = np.arange(order ** len(axes))[:, None] // order**axes % order
        self.strides = tensor(workload.kernel_size**axes)
        self.offsets = tensor(steps @ workload.kernel_size**axes)

    def plain_ways(self) -> list[Way]:
        ways: list[Way] = [
            self.transform_first,
            self.embedding_bag,
            self.aggregate_first,
        ]
        return ways[:2] if self.workload.aggregation == "max" else ways

    def transform_first(self, nodes: Tensor, kernel: Tensor) -> Tensor:
        weights, rows = self._terms(self.sources)
        terms = _products(nodes, kernel).index_select(0, rows.flatten())
        terms = terms.unflatten(0, rows.shape)
        return self._aggregate((weights[..., None] * terms).sum(1))

    def embedding_bag(self, nodes: Tensor, kernel: Tensor) -> Tensor:
        """Transforms first, then gathers, weights and sums in one operator."""
        weights, rows = self._terms(self.sources)
        messages = torch.nn.functional.embedding_bag(
            rows, _products(nodes, kernel), mode="sum", per_sample_weights=weights
        )
        return self._aggregate(messages)

    def aggregate_first(self, nodes: Tensor, kernel: Tensor) -> Tensor:
        weights, rows = self._terms(self.targets)
        (count, signals, _), points = nodes.shape, len(kernel)
        sources = nodes.flatten(1).index_select(0, self.sources)
        terms = (weights[..., None] * sources[:, None]).flatten(0, 1)
        sums = terms.new_zeros(count * points, terms.shape[1])
        sums = sums.index_add_(0, rows.flatten(), terms).view(
            count, points, signals, -1
        )
        return self._normalize(sums.transpose(1, 2).flatten(2) @ kernel.flatten(0, 1))

    def by_bmm(self, nodes: Tensor, kernel: Tensor) -> Tensor:
        """Pads each target's edges to a row, and multiplies its dense basis by its
        sources. Chunks of targets keep that in a CPU's cache."""
        weights, rows = self._terms(torch.zeros_like(self.targets))
        sources, places, width = self._padded_lists
        size = len(nodes) * width
        if places is not None:
            weights = weights.new_zeros(size, weights.shape[1]).index_copy(
                0, places, weights
            )
            rows = rows.new_zeros(size, rows.shape[1]).index_copy(0, places, rows)
        (_, signals, channels), points = nodes.shape, len(kernel)
        step = width * max(1, 2**19 // (max(points, width) * signals * channels))
        gathered = nodes.flatten(1).index_select(0, sources)
        outputs = []
        for x, w, r in zip(
            *(t.split(step) for t in (gathered, weights, rows)), strict=True
        ):
            basis = (
                w.new_zeros(len(w), points).scatter_(1, r, w).view(-1, width, points)
            )
            sums = torch.bmm(basis.transpose(1, 2), x.view(len(basis), width, -1))
            sums = sums.view(len(basis), points, signals, channels).transpose(1, 2)
            outputs.append(sums.flatten(2) @ kernel.flatten(0, 1))
        return self._normalize(torch.cat(outputs))

    @functools.cached_property
    def _padded_lists(self) -> tuple[Tensor, Tensor | None, int]:
        """Each slot's source, each edge's slot unless they are in order, and the width.
        It is left out of the time, as a search could give its result so."""
        order = torch.argsort(self.targets, stable=True)
        degrees = torch.bincount(self.targets, minlength=len(self.nodes))
        width, numbers = (
            int(degrees.max()),
            torch.arange(len(order), device=order.device),
        )
        starts, places = degrees.cumsum(0) - degrees, torch.empty_like(order)
        places[order] = (
            numbers - starts[self.targets[order]] + self.targets[order] * width
        )
        sources = order.new_zeros(len(degrees) * width).index_copy(
            0, places, self.sources
        )
        is_in_order = len(sources) == len(places) and torch.equal(places, numbers)
        return sources, None if is_in_order else places, width

    def pyg(self) -> Way | None:
        """None where PyTorch Geometric or its spline operator is not installed."""
        if not importlib.util.find_spec("torch_geometric"):
            return None
        from torch_geometric.nn import SplineConv

        try:
            layer = SplineConv(
                *self.workload.kernel.shape[1:],
                dim=self.pseudo.shape[1],
                kernel_size=self.workload.kernel_size,
                degree=self.workload.degree,
                aggr=self.workload.aggregation,
                root_weight=False,
                bias=False,
            ).to(self.nodes.device)
        except ImportError:
            return None
        del layer.weight

        def pyg(nodes: Tensor, kernel: Tensor) -> Tensor:
            layer.weight = kernel
            signals = nodes.unbind(1)
            outputs = [layer(x, self.edge_index, self.pseudo) for x in signals]
            return torch.stack(outputs, 1)

        return pyg

    def forward(self, way: Way) -> Tensor:
        self.basis, x = None, self.nodes
        for kernel, *finish in self.layers:
            output = way(x, kernel)
            x = torch.relu(output + x @ finish[0] + finish[1]) if finish else output
        return x

    def step_ms(self, way: Way, output: np.ndarray) -> float:
        """The median of five rounds of steps, once the way has reproduced `output`."""

        inputs = [self.nodes, *(weight for layer in self.layers for weight in layer)]

        def seconds(steps: int) -> float:
            start = time.perf_counter()
            for _ in range(steps):
                torch.autograd.grad(self.forward(way), inputs, self.upstream)
            if self.nodes.is_cuda:
                torch.cuda.synchronize()
            return (time.perf_counter() - start) / steps

        try:
            torch.backends.cuda.matmul.allow_tf32 = False
            np.testing.assert_allclose(
                self.forward(way).detach().cpu(),
                _nodes_first(output),
                atol=1e-3 * abs(output).max(),
            )
            torch.backends.cuda.matmul.allow_tf32 = True  # As in our step.
            seconds(1)
            steps = 10 if seconds(1) < 0.1 else 1
            return 1e3 * statistics.median(seconds(steps) for _ in range(5))
        except torch.cuda.OutOfMemoryError:
            return float("inf")

    def _terms(self, ends: Tensor) -> tuple[Tensor, Tensor]:
        """The `[E, support]` weights, and their (node, control point) rows."""
        if self.basis is None:
            self.basis = self._evaluate(ends)
        return self.basis

    def _evaluate(self, ends: Tensor) -> tuple[Tensor, Tensor]:
        degree = self.workload.degree
        count = self.workload.kernel_size - degree
        scaled = self.pseudo * count
        cells = scaled.floor().clamp(max=count - 1)
        x = scaled - cells
        pieces = [1 - x, x]
        for order in range(2, degree + 1):
            padded: list[Tensor | int] = [0, *pieces, 0]
            pieces = [
                ((x + (order - s)) * padded[s] + (s + 1 - x) * padded[s + 1]) / order
                for s in range(order + 1)
            ]
        weights, *factors = torch.stack(pieces, 2).unbind(1)
        for factor in factors:
            weights = (factor[:, :, None] * weights[:, None]).flatten(1)
        first = (cells.long() * self.strides).sum(1) + ends * len(self.workload.kernel)
        return weights, first[:, None] + self.offsets

    def _aggregate(self, messages: Tensor) -> Tensor:
        output = messages.new_zeros(len(self.nodes), messages.shape[1])
        if self.workload.aggregation == "max":
            rows = self.targets[:, None].expand_as(messages)
            output = output.scatter_reduce(
                0, rows, messages, "amax", include_self=False
            )
        else:
            output.index_add_(0, self.targets, messages)
        return self._normalize(output.view(self.upstream.shape))

    def _normalize(self, sums: Tensor) -> Tensor:
        if self.workload.aggregation != "mean":
            return sums
        ones = sums.new_ones(len(self.targets))
        degrees = sums.new_zeros(len(sums)).index_add_(0, self.targets, ones)
        return sums / degrees.clamp(min=1)[:, None, None]


def _products(nodes: Tensor, kernel: Tensor) -> Tensor:
    """`[N * K, B * Cout]`."""
    return torch.einsum("nbc,kcf->nkbf", nodes, kernel).flatten(0, 1).flatten(1)


def _nodes_first(array: np.ndarray) -> np.ndarray:
    """`[N, B, C]`, the layout in which one gather serves all signals."""
    return array.reshape(-1, *array.shape[-2:]).swapaxes(0, 1)
