"""Pictures of values on a graph."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gdl.analysis import ImpulseResponse
from keras_gdl.arguments import check_index_type, check_integer
from keras_gdl.graph.graph import Graph
from keras_gdl.plot.drawing import draw, join, view
from keras_gdl.plot.figures import check_indices, panels, signed_colours
from keras_gdl.spectra.spectrum import Spectrum, SurfaceSpectrum, check_spectrum

_COLUMNS = 6
_COLOURS = 20


def impulse_response(
    graph: Graph, response: ImpulseResponse, channel: int = 0, filter: int = 0
) -> Any:
    """Draws one filter's answer to an impulse, beside all filters' energy by distance.

    Args:
        graph: A graph with positions.
        response: From `analysis.impulse_response`.
        channel: The input channel.
        filter: The output channel.
    """
    if not isinstance(response, ImpulseResponse):
        raise TypeError(
            "`response` must come from `gdl.analysis.impulse_response`. Received: "
            f"{type(response).__name__}."
        )
    _, channels, filters = response.values.shape
    channel = check_integer("channel", channel, 0, channels - 1)
    filter = check_integer("filter", filter, 0, filters - 1)
    values = response.values[:, channel, filter]
    points = view(graph)
    figure, [[left, right]] = panels(1, 2, 3.2)
    scale = draw(left, graph, values, **signed_colours(values))
    figure.colorbar(scale, ax=left, shrink=0.8)
    impulse = points[response.hops == 0, :2].T
    left.scatter(*impulse, 120, "none", edgecolors="black", zorder=3)
    left.set_title(f"filter {filter}", fontsize="medium")
    right.set_title("all filters", fontsize="medium")
    energy = response.energy[: np.flatnonzero(response.energy).max(initial=0) + 2]
    right.bar(np.arange(len(energy)), energy)
    right.set(xlabel="hops from the impulse", ylabel="share of the energy")
    right.locator_params("x", integer=True)
    return figure


def eigenvectors(
    graph: Graph,
    spectrum: Spectrum | SurfaceSpectrum,
    modes: Sequence[int] | None = None,
) -> Any:
    """Draws modes of a spectrum on their graph.

    Args:
        graph: A graph with positions.
        spectrum: From `gdl.spectrum` or `gdl.surface_spectrum`.
        modes: Which ones. Defaults to the first six.
    """
    values, vectors = check_spectrum(spectrum)[:2]
    modes = check_indices("modes", modes, len(values), _COLUMNS)
    figure, grid = panels(
        math.ceil(len(modes) / _COLUMNS), min(len(modes), _COLUMNS), 2
    )
    for axes, mode in zip(grid.flat, modes, strict=False):
        draw(axes, graph, vectors[:, mode], **signed_colours(vectors[:, mode]))
        axes.set_title(f"mode {mode}\nλ = {values[mode]:.3g}", fontsize="medium")
    for axes in grid.flat[len(modes) :]:
        axes.remove()
    return figure


def hierarchy(graph: Graph, clusters: Sequence[Any]) -> Any:
    """Colours the graph's nodes by their cluster at each level of a coarsening.

    Args:
        graph: The finest graph, with positions.
        clusters: For each level, the clusters of the level before, as `gdl.coarsen` or
            a clustering layer gives them.
    """
    members, levels = np.arange(len(view(graph))), []
    for level, given in enumerate(map(np.asarray, clusters)):
        name, count = f"clusters[{level}]", members.max() + 1
        if given.shape != (count,):
            raise ValueError(
                f"`clusters` must be a list of levels, and `{name}` must have one row "
                f"for each of its {count} nodes. Received: shape {given.shape}."
            )
        check_index_type(name, given.dtype.name)
        if not 0 <= given.min() <= given.max() < count:
            raise ValueError(
                f"`{name}` must lie in [0, {count}). Received: {given.min()} to "
                f"{given.max()}."
            )
        members = given[members]
        levels.append(members)
    figure, [row] = panels(1, len(levels), 2.6)
    for axes, members in zip(row, levels, strict=True):
        colours = _colours(graph, members)
        scale = draw(axes, graph, colours, "tab20", (0, _COLOURS - 1))
        join(axes, graph, members, scale.to_rgba(colours))
        axes.set_title(f"{len(np.unique(members)):,} clusters", fontsize="medium")
    return figure


def _colours(graph: Graph, members: np.ndarray) -> np.ndarray:
    """For each node, a colour that no neighbouring cluster has, while any is left."""
    count = members.max() + 1
    links = Graph(members[graph.edges], num_nodes=count).to_adjacency()
    neighbours = (links + links.T).tolil().rows
    colours, rng = np.full(count, -1), np.random.default_rng(0)
    for cluster, others in enumerate(neighbours):
        wishes, taken = rng.permutation(_COLOURS).tolist(), colours[others].tolist()
        colours[cluster] = min(wishes, key=taken.count)
    return colours[members]
