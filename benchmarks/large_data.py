"""Sampled batches and stored graphs beside a training step, as ratios within one run.

python -m benchmarks.large_data [sampled] [growth] [stored] [capped]
"""

import functools
import itertools
import resource
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_gdl as gdl
from benchmarks import measure

_BATCHES = 20
_CAP = 1_500_000_000  # Bytes. TensorFlow itself takes most of them.


def sampled() -> None:
    """1,024 queries with fan-outs (10, 10), of a million nodes and 12 million edges."""
    graph = _cloud(1_000_000)
    nodes = np.random.default_rng(0).permutation(graph.num_nodes)[: _BATCHES * 1024]
    dataset = gdl.SampledDataset(graph, "label", nodes)
    model, ready = _model(dataset.inputs()), _Ready(list(dataset))
    sizes = {name: len(ready[0][0][name]) for name in ("nodes", "edges")}
    print(f"{_BATCHES} batches, each of about {sizes}")
    measure.compare(
        {
            "`fit` on batches that are ready": lambda: model.fit(ready, verbose=0),
            "`fit`, sampling as it goes": lambda: model.fit(dataset, verbose=0),
            "sampling alone": lambda: [None for _ in dataset],
        }
    )


def growth() -> None:
    """A batch of 128 queries, few enough that their neighbourhoods seldom overlap."""
    runs = {}
    for count in (250_000, 1_000_000, 4_000_000):
        graph = _cloud(count)
        dataset = gdl.SampledDataset(graph, "label", batch_size=128, shuffle=True)
        runs[f"{count:,} nodes"] = _next_batch(dataset)
    measure.compare(runs)


def stored() -> None:
    """100,000 clouds with 6 neighbours for each point, in shuffled batches of 32."""
    for points in (20, 75, 300):
        print(f"Clouds of {points} points")
        clouds = [_cloud(points, k=6, channels=3, seed=seed) for seed in range(100)]
        with tempfile.TemporaryDirectory() as folder:
            gdl.save_graphs(folder, itertools.islice(itertools.cycle(clouds), 100_000))
            dataset = gdl.GraphDataset(gdl.load_graphs(folder), "label", shuffle=True)
            step = _model(dataset.inputs()).train_on_batch
            measure.compare(
                {
                    "a step": functools.partial(step, *dataset[0]),
                    "a batch": _next_batch(dataset),
                    "opening the folder": functools.partial(gdl.load_graphs, folder),
                }
            )


def capped() -> None:
    """An epoch on four times as much as the process may allocate. It writes 6 GB."""
    cloud = _cloud(1000, k=4, channels=1000)
    with tempfile.TemporaryDirectory() as folder:
        gdl.save_graphs(folder, itertools.repeat(cloud, 4 * _CAP // cloud.nodes.nbytes))
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        with measure.process() as process:
            own = process.submit(_train_under_the_cap, folder).result()
    print(f"{size / 1e6:,.0f} MB trained under RLIMIT_DATA = {_CAP / 1e6:,.0f} MB,")
    print(f"and the process ended with {own:,.0f} MB of its own in memory.")


def _train_under_the_cap(folder: str) -> float:
    resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP))
    dataset = gdl.GraphDataset(gdl.load_graphs(folder), "label", None, 2, shuffle=True)
    inputs = dataset.inputs()
    _model(inputs, keras.layers.Dense(8)(inputs["nodes"])).fit(dataset, verbose=0)
    return measure.resident_megabytes("RssAnon")


class _Ready(keras.utils.PyDataset):
    def __init__(self, batches: list[Any]) -> None:
        super().__init__()
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Any:
        return self._batches[index]


def _cloud(count: int, k: int = 12, channels: int = 16, seed: int = 0) -> gdl.Graph:
    """Points in no order, about one unit apart."""
    rng = np.random.default_rng(seed)
    return gdl.Graph.from_points(
        rng.random((count, 3), np.float32) * count ** (1 / 3),
        k=k,
        nodes=rng.random((count, channels), np.float32),
        node_data={"label": rng.integers(10, size=count)},
    )


def _model(inputs: dict[str, Any], x: Any = None) -> keras.Model:
    x, edges = inputs["nodes"] if x is None else x, inputs["edges"]
    pseudo = gdl.layers.Cartesian(scale=2.0)(inputs["positions"], edges)
    for filters in (32, 64):
        x = gdl.layers.SplineConv(filters, 5, activation="elu")(x, edges, pseudo)
    if "queries" in inputs:
        x = keras.ops.take(x, inputs["queries"], axis=0)
    model = keras.Model(inputs, keras.layers.Dense(10, activation="softmax")(x))
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def _next_batch(dataset: Any) -> Callable[[], Any]:
    """A new one at each call, so that the processor's caches hold none of it."""

    def forever() -> Iterator[Any]:
        while True:
            yield from dataset

    return functools.partial(next, forever())


if __name__ == "__main__":
    measure.run_parts(__doc__, [sampled, growth, stored, capped])
