"""What a model learns from a few batches before it trains: lengths and ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from keras_gdl.data.examples import spread
from keras_gdl.data.graph_dataset import GraphDataset
from keras_gdl.data.tiled_dataset import TiledDataset

_MOST_BATCHES, _MOST_GRAPHS, _MOST_POINTS = 32, 64, 2000
# Whose distance is the spacing. On scan lines and at doubled points a nearer one is
# much closer than the rest.
_NEIGHBOUR = 4


class Survey:
    """Reads batches that are spread over the dataset."""

    def __init__(self, dataset: Any, features: Sequence[str]) -> None:
        if not isinstance(dataset, GraphDataset | TiledDataset):
            raise TypeError(
                "`dataset` must be a TiledDataset or a GraphDataset. Received: "
                f"{dataset!r:.200}."
            )
        self.inputs = dataset.inputs()
        if missing := [x for x in ("positions", *features) if x not in self.inputs]:
            raise ValueError(
                f"The dataset must have the inputs {missing}. Received: "
                f"{list(self.inputs)}. `Graph.from_file` keeps only the `attributes` "
                "that you name, and the labels are no input."
            )
        self._clouds: list[np.ndarray] = []
        self._counts: list[int] = []
        self._values: dict[str, list[np.ndarray]] = {name: [] for name in features}
        numbers = spread(len(dataset), _MOST_BATCHES)
        for number in np.random.default_rng(0).permutation(numbers).tolist():
            if len(self._clouds) < _MOST_GRAPHS:
                self._add(dataset[number][0])

    def spacing(self) -> float:
        """The median distance to the fourth nearest of the distinct points."""
        distances = []
        for cloud in self._clouds[:_MOST_GRAPHS]:
            if len(points := np.unique(cloud.astype(float), axis=0)) > 1:
                rank = min(_NEIGHBOUR + 1, len(points))
                some = points[spread(len(points), _MOST_POINTS)]
                distances.append(KDTree(points).query(some, [rank])[0])
        if not distances:
            raise ValueError(
                "No graph of the dataset has two distinct points, so it tells no "
                "spacing. Use larger tiles, or pass `spacing`."
            )
        return float(np.median(np.concatenate(distances)))

    def points(self) -> float:
        """The median number in a batch."""
        return float(np.median(self._counts))

    def extent(self) -> float:
        """The median of the graphs' root-mean-square radii."""
        clouds = (cloud for cloud in self._clouds if len(cloud))
        return float(np.median([x.var(0, dtype=float).sum() ** 0.5 for x in clouds]))

    def moments(self, feature: str) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and deviation, without the values that aren't finite."""
        values = np.ma.masked_invalid(np.concatenate(self._values[feature]))
        mean, deviation = (np.ma.filled(x, 0) for x in (values.mean(0), values.std(0)))
        return mean, np.where(deviation > 1e-12 * abs(mean), deviation, 1)

    def _add(self, batch: dict[str, np.ndarray]) -> None:
        positions = batch["positions"]
        self._counts.append(len(positions))
        self._clouds += np.split(positions, np.cumsum(batch["graph_sizes"])[:-1])
        for name, found in self._values.items():
            rows = batch[name]
            if len(rows) != len(positions) or rows.ndim > 2 or 0 in rows.shape[1:]:
                raise ValueError(
                    "A feature must have a number or a row of them for each point. "
                    f"Received: shape {rows.shape} for `{name}`, with "
                    f"{len(positions)} points."
                )
            rows = rows[spread(len(rows), 10 * _MOST_POINTS)].astype(float)
            found.append(rows if rows.ndim == 2 else rows[:, None])
