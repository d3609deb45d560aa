"""SplineConv from its definition, one edge at a time."""

import functools

import numpy as np


def cardinal_spline(degree, t):
    """The B-spline on the knots 0, 1, ..., degree + 1, by Cox and de Boor."""
    if degree == 0:
        return float(0 <= t < 1)
    left, right = cardinal_spline(degree - 1, t), cardinal_spline(degree - 1, t - 1)
    return (t * left + (degree + 1 - t) * right) / degree


def axis_basis(u, size, degree, closed):
    v = u % 1 * size if closed else min(max(u, 0), 1) * (size - degree)
    values = np.zeros(size)
    for point in range(size + degree + 1):
        values[point % size] += cardinal_spline(degree, v - point + degree)
    return values


def dense_basis(coordinates, kernel_size, degree, closed):
    axes = [
        axis_basis(u, size, degree, is_closed)
        for u, size, is_closed in zip(coordinates, kernel_size, closed, strict=True)
    ]
    return functools.reduce(np.kron, reversed(axes))


def spline_conv(
    nodes, edges, pseudo, kernel, kernel_size, degree, closed, aggregation, num_targets
):
    messages = [[] for _ in range(num_targets)]
    for (source, target), coordinates in zip(edges, pseudo, strict=True):
        basis = dense_basis(coordinates, kernel_size, degree, closed)
        messages[target].append(nodes[..., source, :] @ np.tensordot(basis, kernel, 1))
    output = np.zeros((*nodes.shape[:-2], num_targets, kernel.shape[2]))
    for target, received in enumerate(messages):
        if received:
            output[..., target, :] = getattr(np, aggregation)(received, axis=0)
    return output
