"""A labelled scan or surface, beside the truth."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_gdl.graph import arrays
from keras_gdl.graph.graph import Graph
from keras_gdl.plot.drawing import draw, view
from keras_gdl.plot.figures import panels

_MOST_IN_LEGEND = 20
# More points than a panel has pixels would only take longer.
_MOST_POINTS = 300_000
_IGNORED, _RIGHT, _WRONG = "white", "0.85", "crimson"


def labels(
    graph: Graph,
    predicted: Any,
    truth: Any = None,
    names: Mapping[int, str] | Sequence[str] | None = None,
    ignore: Any = None,
    colors: Mapping[int, Any] | None = None,
) -> Any:
    """Draws a scan or a surface by its classes: the truth, the prediction, the errors.

    A class has the same colour in all panels. Up to 20 classes get a legend. Of a cloud
    of more than 300,000 points, a random part is drawn, though all are scored.

    Args:
        graph: A point cloud or a mesh. An airborne scan is seen from above.
        predicted: Each node's class, its `[N, classes]` scores, or a key of
            `node_data`.
        truth: Likewise. Without it, only the prediction is drawn.
        names: The classes' names, by their numbers.
        ignore: A true label, or a list of them, whose nodes are neither right nor
            wrong.
        colors: Matplotlib colours for some or all classes, by their numbers.

    Example:

    >>> grid = gdl.Graph.from_grid((2, 2))
    >>> figure = gdl.plot.labels(grid, [0, 1, 1, 1], truth=[0, 0, 1, 1])
    >>> [axes.get_title() for axes in figure.axes]
    ['truth', 'prediction', 'errors: 25.0%']
    """
    view(graph)
    shown = {"prediction": _classes("predicted", predicted, graph)}
    is_ignored = np.zeros(graph.num_nodes, bool)
    if truth is not None:
        shown = {"truth": _classes("truth", truth, graph), **shown}
        skipped = arrays.as_numbers("ignore", [] if ignore is None else ignore)
        is_ignored = np.isin(shown["truth"], skipped)
    present = np.unique(shown["prediction"])
    if truth is not None:
        present = np.union1d(present, shown["truth"][~is_ignored])
    figure, [row] = panels(1, 1 if truth is None else 3, 3.8)
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    named = dict(names if isinstance(names, Mapping) else enumerate(names or ()))
    # So that a class keeps its colour from one picture to the next.
    known = np.union1d(present, [*named]).astype(int).tolist()
    palette = _palette(known) | dict(colors or {})
    classes = [_IGNORED, *(palette[number] for number in present.tolist())]
    pictures = {t: (np.searchsorted(present, x) + 1, classes) for t, x in shown.items()}
    if truth is not None:
        pictures["truth"][0][is_ignored] = 0
        is_wrong = (shown["truth"] != shown["prediction"]) & ~is_ignored
        share = is_wrong.sum() / max((~is_ignored).sum(), 1)
        states = ~is_ignored * (1 + is_wrong)
        pictures[f"errors: {share:.1%}"] = states, [_IGNORED, _RIGHT, _WRONG]

    part, rows = _visible(graph)
    for axes, (title, (indices, listed)) in zip(row, pictures.items(), strict=True):
        limits = -0.5, len(listed) - 0.5
        draw(axes, part, indices[rows], ListedColormap(listed), limits)
        axes.set_title(title, fontsize="medium")
    if len(present) <= _MOST_IN_LEGEND:
        # A dollar sign would begin a formula.
        texts = [str(named.get(n, n)).replace("$", r"\$") for n in present.tolist()]
        figure.legend(
            [Patch(color=colour) for colour in classes[1:]],
            texts,
            loc="outside lower center",
            ncols=min(len(texts), 3 if truth is None else 8),
            frameon=False,
        )
    return figure


def _classes(name: str, given: Any, graph: Graph) -> np.ndarray:
    if isinstance(given, str):
        if given not in graph.node_data:
            raise ValueError(
                f"A string as `{name}` must be a key of `node_data`. Received: "
                f"{given!r}. Choose from {list(graph.node_data)}."
            )
        given = graph.node_data[given]
    values = arrays.as_numbers(name, given)
    if values.ndim not in (1, 2) or len(values) != graph.num_nodes:
        raise ValueError(
            f"`{name}` must have a class, or a row of scores, for each of the "
            f"{graph.num_nodes:,} nodes. Received: shape {values.shape}."
        )
    if values.ndim == 2:
        values = values[:, 0] if values.shape[1] == 1 else values.argmax(axis=1)
    if len(odd := values[~np.isfinite(values) | (values != np.rint(values))]):
        raise ValueError(
            f"`{name}` must hold whole numbers. Received: {odd[0]}. For one "
            "probability of each node, pass `probabilities > 0.5`."
        )
    return values.astype(np.int64)


def _palette(classes: list[int]) -> dict[int, Any]:
    from matplotlib import colormaps
    from matplotlib.colors import hsv_to_rgb

    if len(classes) <= _MOST_IN_LEGEND:
        # The strong colours first.
        colours = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
        return dict(zip(classes, map(tuple, colours), strict=False))
    # Classes with near numbers often touch, and these steps keep their hues far apart.
    return {
        n: tuple(hsv_to_rgb([n * 0.382 % 1, (0.8, 0.5)[n % 2], (1, 0.75, 0.9)[n % 3]]))
        for n in classes
    }


def _visible(graph: Graph) -> tuple[Graph, np.ndarray]:
    """What is drawn, and its nodes in the graph. Edges would cover the colours."""
    rows, positions = np.arange(graph.num_nodes), np.asarray(graph.positions)
    if len(rows) > _MOST_POINTS and (graph.faces is None or not len(graph.faces)):
        rows = np.random.default_rng(0).choice(len(rows), _MOST_POINTS, replace=False)
    return Graph([], positions=positions[rows], faces=graph.faces), rows
