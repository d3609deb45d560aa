"""The labels and weights of one model output, on the points of tiled scans."""

import collections
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_gdl.arguments import check_choice, check_finite
from keras_gdl.data import uncounted
from keras_gdl.data.batches import float_type
from keras_gdl.data.examples import by_position, length_of, spread
from keras_gdl.graph import arrays
from keras_gdl.graph.graph import Graph

# The power of a class's share of the points by which its weight falls.
_POWERS = {"balanced": 1.0, "sqrt": 0.5}
_CHUNK = 2**20


class TileLabels:
    """Both travel in a tile's `node_data`, so that they follow its `transform`."""

    def __init__(
        self,
        number: int,
        scans: Sequence[Graph],
        labels: Any,
        weights: Any,
        ignore: Any,
        class_weights: Any,
    ) -> None:
        self.key = labels if isinstance(labels, str) else f"tile_labels_{number}"
        self._labels = _rows_by_scan("labels", labels, scans)
        # By key, each scan's array.
        self.arrays, self._weights_key = {self.key: self._labels}, None
        if weights is not None:
            key = weights if isinstance(weights, str) else f"tile_weights_{number}"
            self.arrays[key] = _rows_by_scan("sample_weights", weights, scans)
            self._weights_key = key
        self._ignore = arrays.as_numbers("ignore", [] if ignore is None else ignore)
        if self._ignore.size or class_weights is not None:
            self._check_one_label_each()
        if self._ignore.size and not any(map(self._has_counted, self._labels)):
            raise ValueError(
                "`ignore` must leave some points to learn from. Received: "
                f"{self._ignore.tolist()}, which are all the labels there are."
            )
        self._class_weights = self._read_class_weights(class_weights)
        has_weights = weights is not None or class_weights is not None
        self.needs_weights = has_weights or bool(self._ignore.size)

    @functools.cached_property
    def counts(self) -> dict[int, int]:
        """How many points have each label that isn't ignored."""
        self._check_one_label_each()
        counts = collections.Counter[int]()
        for labels in self._labels:
            for start in range(0, len(labels), _CHUNK):
                part = labels[start : start + _CHUNK]
                found = np.unique(part[~self.are_ignored(part)], return_counts=True)
                if (odd := found[0][~np.isfinite(found[0]) | (found[0] % 1 != 0)]).size:
                    raise ValueError(
                        f"Classes must be whole numbers, but `labels` have {odd[0]}. "
                        "To leave those points out, list that value in `ignore`."
                    )
                counts.update({int(c): int(n) for c, n in zip(*found, strict=True)})
        return dict(sorted(counts.items()))

    def are_ignored(self, labels: np.ndarray) -> np.ndarray:
        if not self._ignore.size:
            return np.zeros(len(labels), bool)
        found = np.isin(labels, self._ignore)
        if np.isnan(self._ignore).any():
            found |= np.isnan(labels)
        return found.reshape(-1)

    def has_counted(self, scan: int, rows: np.ndarray) -> bool:
        return self._has_counted(self._labels[scan][rows])

    def batch(
        self, joined: Mapping[str, np.ndarray], in_margin: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """An ignored label becomes 0, which no loss refuses."""
        labels, weights = joined[self.key].copy(), np.ones(len(in_margin), float_type())
        if self._weights_key is not None:
            weights *= joined[self._weights_key].reshape(-1)
        for label, weight in self._class_weights.items():
            weights[labels.reshape(-1) == label] *= weight
        is_ignored = self.are_ignored(labels)
        labels[is_ignored], weights[is_ignored | in_margin] = 0, uncounted.WEIGHT
        return labels, weights

    def check_classes(self, classes: int, ignored_by_loss: int | None) -> None:
        counts = self.counts
        beyond = [c for c in counts if not 0 <= c < classes and c != ignored_by_loss]
        if beyond:
            raise ValueError(
                f"`labels` must lie in [0, {classes}), as the model has {classes} "
                f"classes. Received: {beyond[:10]}, on "
                f"{sum(map(counts.__getitem__, beyond)):,} points. Give the model more "
                "classes, or leave those points out with the dataset's `ignore`."
            )

    def some_arrays(self) -> list[Any]:
        given = [x[n] for x in self.arrays.values() for n in spread(len(x), 8)]
        return [given, self._ignore.ravel(), np.array([*self._class_weights.items()])]

    def _has_counted(self, labels: np.ndarray) -> bool:
        return not self.are_ignored(labels).all()

    def _check_one_label_each(self) -> None:
        if self._labels[0].shape[1:] not in ((), (1,)):
            raise ValueError(
                "To be counted, ignored or weighted by class, `labels` must be one "
                f"number for each point. Received: shape {self._labels[0].shape}."
            )

    def _read_class_weights(self, given: Any) -> dict[int, float]:
        if given is None:
            return {}
        if isinstance(given, str):
            power = _POWERS[check_choice("class_weights", given, _POWERS)]
            counts = np.array([*self.counts.values()], float)
            weights = counts**-power * counts.sum() / (counts ** (1 - power)).sum()
            return dict(zip(self.counts, weights.tolist(), strict=True))
        if not isinstance(given, Mapping) and np.ndim(given) == 1:
            given = dict(enumerate(given))
        if not isinstance(given, Mapping) or not all(
            isinstance(label, numbers.Integral)
            and check_finite("class_weights", weight) >= 0
            for label, weight in given.items()
        ):
            raise ValueError(
                '`class_weights` must be "balanced", "sqrt", or a dict from classes to '
                f"weights of at least 0. Received: {given!r:.200}."
            )
        return {int(label): float(weight) for label, weight in given.items()}


def _rows_by_scan(name: str, given: Any, scans: Sequence[Graph]) -> list[np.ndarray]:
    """For each scan, an array with a row for each point."""
    if isinstance(given, str):
        for number, scan in enumerate(scans):
            if given not in scan.node_data:
                raise ValueError(
                    f"A string as `{name}` must be a key of each scan's `node_data`. "
                    f"Received: {given!r}, but scan {number} has "
                    f"{list(scan.node_data)}. `Graph.from_file` keeps only the "
                    "`attributes` that you name."
                )
        given = [scan.node_data[given] for scan in scans]
    elif len(scans) == 1 and length_of(given) != 1:
        given = [given]
    if length_of(given) != len(scans):
        raise ValueError(
            f"`{name}` must be a key, or a sequence with one array for each of the "
            f"{len(scans)} scans. Received: {type(given).__name__} of length "
            f"{length_of(given)}."
        )
    result, given = [], by_position(given)
    for number, scan in enumerate(scans):
        rows = arrays.as_numbers(name, given[number])
        is_weight = name == "sample_weights"
        if is_weight and not rows.ndim:
            rows = np.broadcast_to(rows, scan.num_nodes)
        is_too_wide = is_weight and rows.size != scan.num_nodes
        if rows.shape[:1] != (scan.num_nodes,) or is_too_wide:
            raise ValueError(
                f"`{name}` must have one entry for each point. Received: shape "
                f"{rows.shape} for scan {number}, which has {scan.num_nodes} points."
            )
        result.append(rows)
    return result
