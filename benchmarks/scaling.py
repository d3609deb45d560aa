"""How the native op and the data pipeline scale, as ratios within one run.

python -m benchmarks.scaling [network] [threads] [size] [star] [batches] [files]
"""

import functools
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
import trimesh

import keras_gdl as gdl
from benchmarks import contenders, measure, plain, workloads
from benchmarks.workloads import WORKLOADS
from keras_gdl.ops.spline import dispatch
from keras_gdl.ops.spline.problem import Problem


def network() -> None:
    """A `fit` step of the correspondence network's six convolutions, with Adam."""
    edges, pseudo, count = workloads.mesh()
    graph = gdl.Graph(edges, pseudo=pseudo)
    dataset = gdl.GraphDataset(graph, np.ones((count, 64)))

    def in_plain(form: Callable[..., tf.Tensor]) -> Callable[[Problem], tf.Tensor]:
        return lambda p: p.finish(
            form(p.nodes[0], *p[1:4], p.spline, p.aggregation)[None]
        )

    def fastest(problem: Problem) -> tf.Tensor:
        """Each layer's faster form: the one that moves the fewer channels."""
        _, channels, filters = problem.kernel.shape
        form = plain.aggregate_first if channels < filters else plain.transform_first
        return in_plain(form)(problem)

    def step_with(convolve: Callable[[Problem], tf.Tensor]) -> Callable[[], Any]:
        inputs, batch = dataset.inputs(), dataset[0]
        x = inputs["nodes"]
        for filters in (32, 64, 64, 64, 64, 64):
            layer = gdl.layers.SplineConv(filters, 5, activation="elu")
            x = layer(x, inputs["edges"], inputs["pseudo"])
        model = keras.Model(inputs, x)
        model.compile("adam", "mse")
        with mock.patch.object(dispatch, "convolve", convolve):
            model.train_on_batch(*batch)  # This traces it.
        return lambda: model.train_on_batch(*batch)

    measure.compare(
        {
            "native": step_with(dispatch.convolve),
            "plain, transforming first unless it widens": step_with(fastest),
            "plain, aggregating first": step_with(in_plain(plain.aggregate_first)),
        }
    )


def threads() -> None:
    """Each number of threads needs a process, as TensorFlow fixes it at the start."""
    with _process(1) as one, _process(2) as two:
        for name in ("mesh", "small", "cloud"):
            print(f"Twenty steps on {name}")
            measure.compare(
                {
                    label: functools.partial(_ask, process, _twenty_steps, name)
                    for label, process in [("two threads", two), ("one thread", one)]
                },
                rounds=9,
            )


def size() -> None:
    counts = (20_000, 200_000, 1_000_000)
    measure.compare({f"cloud of {n:,}": _cloud_step(n) for n in counts})
    for count in counts:
        with mock.patch.dict(os.environ, measure.UNPOOLED), _process(2) as process:
            added, total = _ask(process, _cloud_memory, count)
        print(f"{count:,}: a step adds {added:,.0f} MB, to {total:,.0f} MB in all")


def star() -> None:
    """A million edges among a million nodes, with the same coordinates."""
    pseudo = workloads.clouds(1, 62_500, 3, 16)[1]
    nodes = np.arange(len(pseudo))
    targets = {"ring": np.roll(nodes, 1), "star": np.zeros_like(nodes)}
    edges = {name: np.stack([nodes, ends], 1) for name, ends in targets.items()}
    edges["star, outward"] = edges["star"][:, ::-1]
    measure.compare(
        {name: _step((e, pseudo, len(nodes))) for name, e in edges.items()}
        | {"16 neighbours": _step(workloads.clouds(1, 62_500, 3, 16))}
    )


def batches() -> None:
    """The network of examples/mnist_superpixels.py. Downloads MNIST."""
    from examples.mnist_superpixels import build_model

    images, labels = (part[:640] for part in gdl.datasets.load_mnist()[0])
    graphs = [gdl.Graph.from_image(image) for image in images]
    dataset = gdl.GraphDataset(graphs, labels, batch_size=64, shuffle=True)
    model, ready = build_model(dataset.inputs(), polar=False), list(dataset)
    model.compile("adam", "sparse_categorical_crossentropy")
    measure.compare(
        {
            "ten training steps": lambda: [model.train_on_batch(*b) for b in ready],
            "making their batches": lambda: list(dataset),
        }
    )


def files() -> None:
    def read_and_coarsen(path: Path) -> Any:
        return gdl.coarsen(gdl.Graph.from_file(path))

    with tempfile.TemporaryDirectory() as folder:
        runs = {}
        for count in (100_000, 1_000_000):
            path = Path(folder, f"{count}.ply")
            points, faces = workloads.terrain(count)
            points = np.pad(points, [(0, 0), (0, 1)])
            trimesh.Trimesh(points, faces, process=False).export(path)
            runs[f"{count:,} vertices"] = functools.partial(read_and_coarsen, path)
        measure.compare(runs, rounds=7)


def _step(geometry: workloads.Geometry) -> Any:
    return contenders.ours(workloads.workload(geometry, 32, 32)).step


def _cloud_step(count: int) -> Any:
    return _step(workloads.clouds(1, count, 3, 16))


def _cloud_memory(count: int) -> tuple[float, float]:
    step = _cloud_step(count)
    step()
    return measure.peak_megabytes(step), measure.resident_megabytes("VmHWM")


@functools.cache
def _named_step(name: str) -> Any:
    return contenders.ours(WORKLOADS[name]()).step


def _twenty_steps(name: str) -> None:
    for _ in range(20):
        _named_step(name)()


def _process(threads: int) -> ProcessPoolExecutor:
    return measure.process(functools.partial(_use_threads, threads))


def _use_threads(count: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(count)


def _ask(process: ProcessPoolExecutor, function: Any, argument: Any) -> Any:
    return process.submit(function, argument).result()


if __name__ == "__main__":
    measure.run_parts(__doc__, [network, threads, size, star, batches, files])
