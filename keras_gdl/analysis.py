"""Measurements on graphs and their filters, on the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from keras_gdl.arguments import check_integer
from keras_gdl.graph import arrays
from keras_gdl.graph.graph import Graph, check_graph
from keras_gdl.graph.laplacian import similarities
from keras_gdl.spectra.spectrum import (
    Spectrum,
    SurfaceSpectrum,
    check_spectrum,
    spectrum,
)

__all__ = ["ImpulseResponse", "commute_times", "impulse_response", "mode_energy"]

# The least share of the largest eigenvalue that float64 inverts to a few digits.
_SMALLEST_EIGENVALUE = 1e-12


class ImpulseResponse(NamedTuple):
    """How a filter answers an impulse at one node.

    Attributes:
        values: `[N, Cin, Cout]` the output for an impulse in each input channel.
        hops: `[N]` the fewest edges from the impulse to each node, or -1 for no path.
        energy: `[hops.max() + 1]` the share of the squared values at each distance.
    """

    values: np.ndarray
    hops: np.ndarray
    energy: np.ndarray


def impulse_response(
    model: Callable[[np.ndarray], Any], graph: Graph, node: int, channels: int = 1
) -> ImpulseResponse:
    """Shows how far a filter reaches. The output for no input, its bias, is taken off.

    Args:
        model: A model, layer or function from `[B, N, Cin]` to `[B, N, Cout]`.
        graph: The graph on which to count hops.
        node: Where the impulse is.
        channels: `Cin`.

    Example:

    >>> path = gdl.Graph.from_grid((5,), radius=1)
    >>> layer = gdl.layers.LocallyConnected(1, path, kernel_initializer="ones")
    >>> gdl.analysis.impulse_response(layer, path, node=0).energy
    array([0.5, 0.5, 0. , 0. , 0. ])
    """
    count = check_graph(graph).num_nodes
    node = check_integer("node", node, 0, count - 1)
    channels = check_integer("channels", channels)
    impulses = np.zeros((channels + 1, count, channels), np.float32)
    impulses[1:, node] = np.eye(channels)
    outputs = np.asarray(model(impulses), np.float64)
    if outputs.shape[:-1] != impulses.shape[:-1]:
        raise ValueError(
            f"`model` must return a row of channels for each of the {count} nodes. "
            f"Received: shape {outputs.shape} for an input of shape {impulses.shape}."
        )
    values = (outputs[1:] - outputs[0]).swapaxes(0, 1)

    links = graph.replace(edge_weights=None).to_adjacency()
    distances = csgraph.dijkstra(links, indices=node, unweighted=True)
    hops = np.where(np.isfinite(distances), distances, -1).astype(np.int64)
    squares = np.square(values).sum(axis=(1, 2))
    energy = np.bincount(hops + 1, squares)[1:] / (squares.sum() or 1)
    return ImpulseResponse(values, hops, energy)


def commute_times(graph: Graph) -> np.ndarray:
    """`[N, N]` the expected steps of a random walk from one node to another and back.

    That is the component's total degree times the sum over modes of
    `(v[i] - v[j])² / λ`. Its root is a Euclidean distance. Between components it is
    infinite.

    Args:
        graph: A graph with symmetric weights, of up to 16,384 nodes.

    Example:

    >>> gdl.analysis.commute_times(gdl.Graph.from_grid((3,), radius=1)).round(6)
    array([[0., 4., 8.],
           [4., 0., 4.],
           [8., 4., 0.]])
    """
    weights = similarities(graph)
    parts, labels = csgraph.connected_components(weights, directed=False)
    values, vectors = spectrum(graph)
    if np.any(values[parts:] <= _SMALLEST_EIGENVALUE * values.max(initial=0)):
        raise ValueError(
            "The graph hangs together by edges too weak to resolve in float64: its "
            f"eigenvalues run from {values[parts]:.3g} to {values[-1]:.3g}. Drop the "
            "edges of negligible weight."
        )
    points = vectors[:, parts:] / np.sqrt(values[parts:])
    times = points @ points.T
    squares = times.diagonal().copy()
    times = np.maximum(np.add.outer(squares, squares) - 2 * times, 0)
    times *= np.bincount(labels, weights.sum(axis=1))[labels]
    times[labels[:, None] != labels] = np.inf
    return times


def mode_energy(signals: Any, spectrum: Spectrum | SurfaceSpectrum) -> np.ndarray:
    """`[d]` the share of the signals' sum of squares that lies in each mode.

    What the shares lack of 1 is lost to a `SpectralConv` on that basis.

    Args:
        signals: `[N, C]` or `[B, N, C]` values. Take their mean off to get shares of
            the variance.
        spectrum: The modes. With a `mass`, each square counts by its area.

    Example:

    >>> link = gdl.spectrum(gdl.Graph([[0, 1], [1, 0]]))
    >>> gdl.analysis.mode_energy([[3], [1]], link).round(6)
    array([0.8, 0.2])
    """
    _, vectors, *areas = check_spectrum(spectrum)
    mass = areas[0] if areas else 1
    signals = arrays.as_numbers("signals", signals)
    if signals.ndim not in (2, 3) or signals.shape[-2] != len(vectors):
        raise ValueError(
            f"`signals` must have shape [{len(vectors)}, channels] or [signals, "
            f"{len(vectors)}, channels]. Received: shape {signals.shape}."
        )
    signals = arrays.as_floats("signals", signals, signals.ndim, finite=True)
    rows = signals.swapaxes(-1, -2).reshape(-1, len(vectors)).astype(np.float64)
    return np.square(rows * mass @ vectors).sum(axis=0) / (np.sum(rows**2 * mass) or 1)
