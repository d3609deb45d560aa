"""Batches of square tiles, cut from scans that are too large for one step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_gdl.arguments import check_finite, check_positive
from keras_gdl.data import steps, uncounted
from keras_gdl.data.batches import Batch, Batches, float_type, keras_inputs, with_first
from keras_gdl.data.examples import Examples, by_position, length_of, spread
from keras_gdl.data.labels import narrowed
from keras_gdl.data.tile_labels import TileLabels
from keras_gdl.graph import precision
from keras_gdl.graph.batch import Layout, arrays_of, join_graphs, layout_of
from keras_gdl.graph.graph import Graph
from keras_gdl.graph.tiling import Tiling
from keras_gdl.transforms.chain import Chain, Transform

# What a tile is for. Its item's number is `purpose * number of tiles + tile`, so a
# batch that is made ahead of time doesn't depend on who reads the dataset by then.
_GRID, _RANDOM, _PREDICTION = range(3)
# How often a random tile without a point that counts is drawn anew.
_ATTEMPTS = 32
# So many tiles from the origin, float32 begins to take from a tile's geometry.
_FAR = 16
# In `node_data` while a tile is transformed.
_ROW = "row_in_tile"


class Tile(NamedTuple):
    scan: int
    graph: Graph  # After `transform`.
    rows: np.ndarray  # Of its points in the scan.
    in_margin: np.ndarray


class TiledDataset(Batches):
    """Square tiles of large scans, for `fit`, `evaluate` and `predict`.

    A tile is a column, `size` wide along the first two axes, with `margin` more on each
    side as context. It is cut when it is needed, in time that follows the tile and not
    the scan, and is never empty. Its points keep their coordinates. A batch has the
    inputs of a `GraphDataset`, with a graph for each tile.

    Points in a margin, or with an ignored label, count in no loss and no metric. In a
    loop of your own, they have the weight 0 in the batch's third item.

    Args:
        graphs: A scan or a sequence of them: graphs with `positions`, which may be
            those that `load_graphs` maps. Edges and faces within a tile are kept.
        labels: A key of `node_data`, which is then not among the inputs, or for each
            scan an array with a row for each point. For a model with several outputs,
            a dict of these.
        sample_weights: Like `labels`. One weight for a scan applies to all its points.
        size: A tile's side, in the unit of the positions.
        margin: The width of its context. To get the whole scan's results, make it as
            wide as the model looks.
        batch_size: Tiles in each batch.
        shuffle: Whether `fit` and your own loops get tiles at random places, about one
            cover of the scans in each epoch. Otherwise, and always in `evaluate` and
            `predict`, they form a grid.
        seed: Fixes the places and the augmentation. Defaults to a draw that
            `keras.utils.set_random_seed` fixes.
        transform: `transform(graph, rng) -> Graph`, or a list of them, changes each
            tile as it is taken. See `gdl.transforms`.
        ignore: A label, or a list of labels, whose points serve only as context.
        class_weights: A dict from classes to weights, which default to 1. `"balanced"`
            gives all classes the same total weight, and `"sqrt"` takes the roots of
            those weights. Under either, the points' mean weight is 1.
        faces: Whether to add the tiles' triangles as the input `faces`, `[F, 3]`.
        **kwargs: The arguments of `keras.utils.PyDataset`, such as `workers`.

    Example:

    >>> scan = gdl.Graph([], positions=[[x, 0, 0] for x in range(6)])
    >>> tiles = gdl.TiledDataset(scan, [0, 9, 1, 1, 0, 0], size=3, margin=1, ignore=9)
    >>> inputs, labels, weights = tiles[0]
    >>> len(tiles), inputs["positions"][:, 0].tolist(), (weights > 0).tolist()
    (2, [0.0, 1.0, 2.0, 3.0], [True, False, True, False])
    """

    def __init__(
        self,
        graphs: Sequence[Graph] | Graph,
        labels: Any = None,
        sample_weights: Any = None,
        *,
        size: float,
        margin: float = 0,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int | None = None,
        transform: Transform | Sequence[Transform] | None = None,
        ignore: Any = None,
        class_weights: Any = None,
        faces: bool = False,
        **kwargs: Any,
    ) -> None:
        self.size, self.margin = check_positive("size", size), margin
        if check_finite("margin", margin) < 0:
            raise ValueError(f"`margin` must be at least 0. Received: {margin}.")
        self._transform, scans = Chain(transform), _scans_of(graphs)
        self._outputs = _outputs_of(
            scans,
            labels,
            sample_weights=sample_weights,
            ignore=ignore,
            class_weights=class_weights,
        )
        self._tilings = [Tiling(scan, size, margin) for scan in scans]
        _refuse_lone_points(self._tilings, size)
        # The number of each scan's first tile, and lastly that of all tiles.
        self._firsts = np.cumsum([0, *(len(x.tiles) for x in self._tilings)])
        super().__init__(int(self._firsts[-1]), batch_size, shuffle, seed, **kwargs)
        self._layout = self._survey(faces)

    def inputs(self) -> dict[str, Any]:
        """A dict of `keras.Input` that mirrors a batch. A model needn't use all."""
        return keras_inputs(self._batch(np.array([0]), self._epoch)[0])

    def label_counts(self) -> Any:
        """A dict of how many points have each label, without the ignored ones.

        For several outputs, a dict of these.
        """
        counts = {name: dict(output.counts) for name, output in self._outputs.items()}
        return counts.get(None, counts)

    def split(self, predictions: Any) -> Any:
        """For each scan, an array with a row for each of its points, in its order.

        Args:
            predictions: An output of `predict`, which has the points tile by tile,
                without the margins. Or the joined results of a loop over the batches,
                with them. For a dict or a list of outputs, each is split.
        """
        if isinstance(predictions, Mapping):
            return {name: self.split(each) for name, each in predictions.items()}
        epoch = self._predicted_epoch
        if self._shuffle and epoch is None:
            raise ValueError(
                "The rows must be those of the grid. Take them from `predict`, or from "
                "a dataset with shuffle=False."
            )
        sizes = [tiling.graph.num_nodes for tiling in self._tilings]
        if isinstance(predictions, list | tuple) and len(predictions) < sum(sizes):
            return [self.split(each) for each in predictions]
        given = np.atleast_1d(predictions)
        results = [np.empty((n, *given.shape[1:]), given.dtype) for n in sizes]
        is_filled = [np.zeros(size, bool) for size in sizes]
        has_margins, end = len(given) != sum(sizes), 0
        for number in range(self._count):
            if self._transform:
                tile = self._tile(number, self._epoch if epoch is None else epoch)
                scan, _, rows, in_margin = tile
            else:
                scan, rows, in_margin = self._cut(number)
            own = rows[~in_margin]
            start, end = end, end + len(rows if has_margins else own)
            if end <= len(given):
                part = given[start:end]
                results[scan][own] = part[~in_margin] if has_margins else part
            is_filled[scan][own] = True
        if missing := sum(sizes) - sum(map(np.count_nonzero, is_filled)):
            raise ValueError(
                f"`transform` leaves out {missing:,} points, which so have no row. "
                "Predict on a dataset that neither crops its tiles nor drops points."
            )
        if end != len(given):
            raise ValueError(
                f"`predictions` must have one row for each of the {sum(sizes):,} "
                f"points, or for the {end:,} with the margins. Received: "
                f"{len(given):,} rows."
            )
        return results

    def _numbers(self, index: int) -> np.ndarray:
        method = self._pass.method
        purpose = _RANDOM if self._shuffle and method in ("fit", None) else _GRID
        purpose = _PREDICTION if method == "predict" else purpose
        return super()._numbers(index) + purpose * self._count

    def _batch(
        self, numbers: np.ndarray, epoch: int, share: slice = slice(None)
    ) -> Batch:
        tiles = [self._tile(number, epoch) for number in numbers[share].tolist()]
        scans, graphs, _, margins = zip(*tiles, strict=True)
        inputs = join_graphs(graphs, scans, float_type(), self._layout)
        in_margin, labels, weights = np.concatenate(margins), {}, {}
        for name, output in self._outputs.items():
            rows, weights[name] = output.batch(inputs, in_margin)
            labels[name] = narrowed(rows)
        for output in self._outputs.values():
            inputs = {n: x for n, x in inputs.items() if n not in output.arrays}
        if self.margin and numbers[0] // self._count == _PREDICTION:
            inputs[uncounted.UNWANTED] = in_margin
        items = [labels] if labels else []
        if any(self.margin or x.needs_weights for x in self._outputs.values()):
            items.append(weights)
        return with_first("graph_ids", inputs), *(x.get(None, x) for x in items)

    def _plan_for(self, model: keras.Model, method: str) -> None:
        uncounted.prepare(model)
        if any(column.kind == "d" for column in self._layout.values()):
            steps.refuse_rounding(model, self._batch(np.array([0]), self._epoch)[0])
        # A transform of the user's own may renumber the classes.
        if method != "predict" and self._transform.is_ours:
            for name, output in self._outputs.items():
                if classes := _classes_of(model, name):
                    output.check_classes(*classes)

    def _some_arrays(self) -> Any:
        scans = [self._tilings[n].graph for n in spread(len(self._tilings), 8)]
        labels = [output.some_arrays() for output in self._outputs.values()]
        options = np.array([self.size]), np.array([self.margin])
        return [[*arrays_of(scan).values()] for scan in scans], labels, options

    def _some_draws(self) -> Any:
        cuts = map(self._cut, spread(self._count, 8))
        tiles = [self._tilings[scan].part(rows) for scan, rows, _ in cuts]
        return Examples(tiles, self._transform or None).some_draws(set())

    def _cut(
        self, number: int, rng: np.random.Generator | None = None
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """The scan, rows and margin of a tile of the grid, or with `rng`, near it."""
        scan = int(np.searchsorted(self._firsts, number, side="right")) - 1
        tiling = self._tilings[scan]
        place = tiling.tiles[number - self._firsts[scan]]
        return scan, *tiling.rows(place if rng is None else tiling.near(place, rng))

    def _cut_at_random(
        self, number: int, epoch: int
    ) -> tuple[int, np.ndarray, np.ndarray]:
        rng, near = np.random.default_rng([4, self._seed, epoch, number]), number
        for _ in range(_ATTEMPTS):
            scan, rows, in_margin = self._cut(near, rng)
            own = rows[~in_margin]
            counted = [x.has_counted(scan, own) for x in self._outputs.values()]
            if len(own) > 1 and any(counted or [True]):
                return scan, rows, in_margin
            near = int(rng.integers(self._count))
        return self._cut(number)

    def _tile(self, item: int, epoch: int) -> Tile:
        purpose, number = divmod(item, self._count)
        scan, rows, in_margin = (
            self._cut_at_random(number, epoch)
            if purpose == _RANDOM
            else self._cut(number)
        )
        fields = self._tilings[scan].part(rows)._arguments()
        for output in self._outputs.values():
            fields["node_data"] |= {k: x[scan][rows] for k, x in output.arrays.items()}
        if not self._transform:
            return Tile(scan, Graph._unchecked(fields), rows, in_margin)
        fields["node_data"][_ROW] = np.arange(len(rows))
        rng = np.random.default_rng([1, self._seed, epoch, number])
        fields = self._transform(Graph._unchecked(fields), rng)._arguments()
        keys = [key for output in self._outputs.values() for key in output.arrays]
        if lost := [key for key in (*keys, _ROW) if key not in fields["node_data"]]:
            raise ValueError(
                "`transform` must keep a tile's `node_data`, so that margins and "
                f"labels can follow their points, but it has lost {lost}. Crop with "
                "`tile.subgraph`, and give a new graph `node_data=tile.node_data`."
            )
        earlier = fields["node_data"].pop(_ROW)
        return Tile(scan, Graph._unchecked(fields), rows[earlier], in_margin[earlier])

    def _survey(self, faces: bool) -> Layout:
        """Keras casts every batch to the types of the first, so they are fixed here."""
        samples = [
            self._tile(first + number, 0)
            for first, tiling in zip(self._firsts.tolist(), self._tilings, strict=False)
            for number in {int(tiling.counts.argmax()), tiling.farthest()}
        ]
        layout = layout_of(dict(enumerate(tile.graph for tile in samples)), faces)
        layout = {
            key: column._replace(number=samples[column.number].scan)
            for key, column in layout.items()
        }
        far = _FAR * (self.size + 2 * self.margin)
        for tile in samples:
            join_graphs([tile.graph], [tile.scan], "float64", layout)  # Checks it.
            # Some other tile may hold a far narrower range of these values.
            for key, rows in arrays_of(tile.graph).items():
                if rows.dtype == np.float64 and (
                    np.abs(rows).max(initial=0) > far
                    if key[1] == "positions"
                    else precision.has_large_values(rows[np.isfinite(rows)])
                ):
                    layout[key] = layout[key]._replace(kind="d")
        return layout


def _scans_of(graphs: Any) -> list[Graph]:
    graphs = [graphs] if isinstance(graphs, Graph) else by_position(graphs)
    if isinstance(graphs, str | Mapping) or not length_of(graphs):
        raise ValueError(
            "`graphs` must be a Graph, or a sequence of at least one. Received: "
            f"{graphs!r:.200}."
        )
    scans = [graphs[number] for number in range(len(graphs))]
    for number, scan in enumerate(scans):
        if not isinstance(scan, Graph):
            raise TypeError(
                f"Each scan must be a Graph, but scan {number} is {scan!r:.200}. Read "
                "a file with `Graph.from_file`."
            )
        if not scan.num_nodes:
            raise ValueError(
                f"Each scan must have points, but scan {number} is empty. Leave it out."
            )
        if scan.positions is None or scan.positions.shape[1] < 2:
            raise ValueError(
                "To be tiled, a scan needs `positions` with at least 2 columns. Scan "
                f"{number} is {scan}."
            )
    return scans


def _outputs_of(
    scans: Sequence[Graph], labels: Any, **options: Any
) -> dict[Any, TileLabels]:
    """An option that is a dict with the outputs' names has a value for each."""
    named = labels if isinstance(labels, Mapping) else {None: labels}
    chosen: dict[Any, list[Any]] = {name: [] for name in named}
    for argument, value in options.items():
        if labels is None and value is not None:
            raise ValueError(f"`{argument}` can't be used without `labels`.")
        is_named = isinstance(labels, Mapping) and isinstance(value, Mapping)
        is_named = is_named and all(isinstance(key, str) for key in value)
        if is_named and not value.keys() <= named.keys():
            raise ValueError(
                f"The keys of `{argument}` must be keys of `labels`. Received: "
                f"{list(value)}."
            )
        for name in named:
            chosen[name].append(value.get(name) if is_named else value)
    return {
        name: TileLabels(number, scans, given, *chosen[name])
        for number, (name, given) in enumerate(named.items())
        if given is not None
    }


def _refuse_lone_points(tilings: Sequence[Tiling], size: float) -> None:
    """A few stray points may be alone. If nearly all are, the unit is wrong."""
    counts = np.concatenate([tiling.counts for tiling in tilings])
    if (alone := np.count_nonzero(counts == 1)) > 0.9 * counts.sum():
        raise ValueError(
            f"A tile must hold more than one point, but with size={size}, {alone:,} of "
            f"the {counts.sum():,} points are alone in theirs. Give a larger `size`, "
            "in the unit of the positions."
        )


def _classes_of(model: keras.Model, name: str | None) -> tuple[int, Any] | None:
    """If this output's labels are class numbers: how many, and its loss's exception."""
    outputs = model.output if isinstance(model, keras.Function) else None
    if isinstance(outputs, list | tuple):
        outputs = dict(zip(model.output_names, outputs, strict=True))
    output, loss = (
        x.get(name) if isinstance(x, Mapping) else x
        for x in (outputs, getattr(model, "loss", None))
    )
    if output is None or "sparsecategorical" not in repr(loss).lower().replace("_", ""):
        return None
    config = loss.get_config() if isinstance(loss, keras.losses.Loss) else {}
    return output.shape[-1], config.get("ignore_class")
