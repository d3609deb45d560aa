from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import KerasTensor, ops

from keras_gdl import layers
from keras_gdl.arguments import check_integer, check_positive
from keras_gdl.models.survey import Survey

# In spacings: the radius of the first clusters, and how far the first kernels reach.
_RADIUS, _REACH = 1.4, 2.5
# Keras's default lags behind a run of a few hundred steps.
_MOMENTUM = 0.95


class Level(NamedTuple):
    clusters: KerasTensor | None  # For each point of the level before, its point here.
    edges: KerasTensor
    pseudo: KerasTensor


def SplineUNet(
    dataset: Any,
    classes: int,
    features: Sequence[str] = (),
    invariant: bool = False,
    *,
    widths: Sequence[int] = (32, 64, 96, 128, 160),
    depth: int = 2,
    neighbours: int = 16,
    spacing: float | None = None,
) -> keras.Model:
    """A network that classifies each point of a scan or a surface.

    It is a U-Net of residual `SeparableSplineConv` blocks. Each level links its points
    to their nearest, and hands `DiskClusters` of twice the last radius to the next. All
    of that is inside the model, which takes raw positions, in any unit and at any
    offset. To change the design, copy this file.

    Args:
        dataset: A `TiledDataset` or a `GraphDataset`. A few of its batches tell the
            spacing of the points, and each feature's mean and deviation. The model
            keeps those, so later data must have the same units.
        classes: One more than the highest label.
        features: Names of the dataset's inputs that have a number, or a row of them,
            for each point. A NaN counts as the mean.
        invariant: Whether no rotation may change the result. The network then sees each
            whole shape along its principal axes, with its normals if the dataset has
            `faces=True`. Otherwise the last axis points up, and the network sees each
            point's height above the lowest ones around it, but never its place.
        widths: Each level's channels. One more level doubles how far the network looks,
            and has about a quarter of the points. Levels that would have under 10 in a
            batch are left out, as batch normalization fails on so few.
        depth: The blocks of each level but the first, on the way down.
        neighbours: The edges that end in each point.
        spacing: The finest scale, in the unit of the positions. Defaults to the median
            distance from a point to its fourth neighbour.

    Returns:
        A functional model from the dataset's inputs to `[N, classes]` probabilities.

    Example:

    >>> points = np.random.default_rng(0).random((200, 3))
    >>> tiles = gdl.TiledDataset(gdl.Graph([], positions=points), size=0.5)
    >>> gdl.models.SplineUNet(tiles, classes=4, widths=[8, 16]).output_shape
    (None, 4)
    """
    classes, depth = check_integer("classes", classes, 2), check_integer("depth", depth)
    widths = [check_integer("widths", width, 2) for width in list(widths) or [0]]
    features = [features] if isinstance(features, str) else list(features)
    survey = Survey(dataset, features)
    unit = survey.spacing() if spacing is None else check_positive("spacing", spacing)
    widths = [w for n, w in enumerate(widths) if not n or survey.points() >= 10 * 4**n]
    has_faces = invariant and "faces" in survey.inputs
    names = ["graph_ids", "graph_sizes", "nodes", "edges", "positions", *features]
    inputs = {name: survey.inputs[name] for name in names + ["faces"] * has_faces}

    graphs = inputs["positions"], inputs["graph_sizes"]
    points = seen = layers.CenteredPositions(unit)(*graphs)
    if invariant:
        seen = layers.CenteredPositions(unit, align=True)(*graphs)
    levels = _levels(points, seen, inputs["graph_ids"], len(widths), neighbours)

    columns = [_standardized(inputs[name], *survey.moments(name)) for name in features]
    if invariant:
        columns += _places(seen * (unit / survey.extent()), widths[0])
        columns += [layers.VertexNormals()(seen, inputs["faces"])] if has_faces else []
    else:
        columns += _heights(points, levels)

    x, skips = keras.layers.Concatenate()(columns), list[KerasTensor]()
    for level, width in zip(levels, widths, strict=True):
        x = layers.ClusterPooling("max")(x, level.clusters) if skips else x
        x = _dense(x, width)
        for _ in range(depth if skips else 1):
            x = _block(x, level)
        skips.append(x)
    for number in reversed(range(len(levels) - 1)):
        x = _dense(x, widths[number])
        x = layers.ClusterUnpooling()(x, levels[number + 1].clusters)
        x = _block(x + skips[number], levels[number])
    head = keras.layers.Dense(classes, "softmax", dtype="float32", name="scores")
    return keras.Model(inputs, head(x))


def _levels(
    points: KerasTensor, seen: KerasTensor, ids: KerasTensor, count: int, k: int
) -> list[Level]:
    """Searches take the clusters' centres, and kernels their means, as `seen`."""
    levels, reach = [], _REACH
    found = {"positions": points, "graph_ids": ids}
    for radius in (_RADIUS * 2**number for number in range(count)):
        points, ids = found["positions"], found["graph_ids"]
        edges = layers.NearestEdges(k)(points, ids)
        pseudo = layers.Cartesian(reach)(seen, edges)
        levels.append(Level(found.get("clusters"), edges, pseudo))
        found = layers.DiskClusters(radius)(points, edges, ids, found.get("priorities"))
        seen, reach = layers.ClusterPooling("mean")(seen, found["clusters"]), 3 * radius
    return levels


def _heights(points: KerasTensor, levels: list[Level]) -> list[KerasTensor]:
    """Above the lowest point nearby, which is often the ground, at each level."""
    largest_nearby = layers.DepthwiseSplineConv(
        kernel_size=2,
        aggregation="max",
        use_root=False,
        use_bias=False,
        kernel_initializer="ones",
        trainable=False,
        dtype="float32",
    )
    own = depths = -points[:, -1:]
    heights = []
    for number, level in enumerate(levels):
        if number:
            depths = layers.ClusterPooling("max")(depths, level.clusters)
        deepest = ops.maximum(depths, largest_nearby(depths, level.edges, level.pseudo))
        for finer in levels[number:0:-1]:
            deepest = layers.ClusterUnpooling()(deepest, finer.clusters)
        heights.append(ops.log(1 + (deepest - own)))
    return heights


def _places(points: KerasTensor, width: int) -> list[KerasTensor]:
    """With random waves, from which a network learns sharp borders far sooner."""
    phases = keras.layers.Dense(
        width // 2,
        use_bias=False,
        kernel_initializer=keras.initializers.RandomNormal(stddev=4),
        trainable=False,
        dtype="float32",
    )(points)
    return [points, ops.sin(phases), ops.cos(phases)]


def _standardized(values: KerasTensor, mean: Any, deviation: Any) -> KerasTensor:
    """In float64, as a time may be far from 0. An outlier is held at 8 deviations."""
    values = ops.reshape(ops.cast(values, "float64"), (-1, len(mean)))
    values = ops.cast((values - mean) / deviation, "float32")
    return ops.clip(ops.where(ops.isnan(values), 0.0, values), -8, 8)


def _dense(x: KerasTensor, width: int) -> KerasTensor:
    return _normalized(keras.layers.Dense(width, use_bias=False)(x))


def _block(x: KerasTensor, level: Level) -> KerasTensor:
    convolution = layers.SeparableSplineConv(x.shape[1], 4, use_bias=False)
    return x + _normalized(convolution(x, level.edges, level.pseudo))


def _normalized(x: KerasTensor) -> KerasTensor:
    """Without `renorm`, a batch of one graph would be trained on its own moments."""
    return layers.BatchNormalization(
        activation="relu",
        momentum=_MOMENTUM,
        renorm=True,
        renorm_momentum=_MOMENTUM,
        renorm_clipping={"rmin": 1 / 3, "rmax": 3, "dmax": 5},
    )(x)
