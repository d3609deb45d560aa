"""The searches against SciPy's and at ten times the size, and as they are served."""

import argparse
import functools
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.spatial import KDTree

import keras_gdl as gdl
from benchmarks import measure
from keras_gdl.runtime import library

GUIDE = Path(__file__).parents[1] / "docs" / "guides" / "point-clouds.md"
THREADS = len(os.sched_getaffinity(0))
K = 16

Task = tuple[str, Callable[[], Any]]
Rows = Iterator[list[str]]


def cloud(count: int, kind: str = "uniform") -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.random((count, 3))
    if kind == "planar":
        points[:, 2] = points[:, :2] @ [0.3, 0.6]
    elif kind == "clustered":
        centres, spreads = rng.random((50, 3)), np.geomspace(1e-4, 1e-1, 50)[:, None]
        chosen = rng.integers(50, size=count)
        points = rng.normal(centres[chosen], spreads[chosen])
    elif kind == "equal":
        points[:] = 0.5
    return points.astype("float32")


def row(task: Task, against: Task) -> list[str]:
    times = measure.timings(dict([task, against]), rounds=3, turn=0.3)
    ours, theirs = times.values()
    ratio = f"{ours.seconds / theirs.seconds:.2f}"
    return [task[0], str(ours), against[0], str(theirs), ratio]


def search(points: np.ndarray) -> Callable[[], tf.Tensor]:
    layer, tensor = gdl.layers.NearestEdges(K), tf.constant(points)
    return lambda: layer(tensor)


def session(path: Path, kernels: Path | None = None) -> Callable[[np.ndarray], Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    if kernels:
        options.register_custom_ops_library(str(kernels))
    opened = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda points: opened.run(None, {"positions": points})[0]


def scipy(_: Path) -> Rows:
    points = cloud(200_000)
    # A point finds itself too.
    theirs = "SciPy", lambda: KDTree(points).query(points, K + 1, workers=THREADS)
    yield row(("neighbours of 200,000 points", search(points)), theirs)


def scaling(_: Path) -> Rows:
    for kind in ("uniform", "planar", "clustered", "equal"):
        large, small = (search(cloud(count, kind)) for count in (1_000_000, 100_000))
        yield row((f"neighbours of 1,000,000 {kind} points", large), ("100,000", small))


def sampling(_: Path) -> Rows:
    points, layer = cloud(100_000), gdl.layers.FarthestPointClusters(0.25)
    ours = "100,000 points to 25,000 clusters", lambda: layer(points)
    yield row(ours, ("neighbours", search(points)))


def stock_megabytes(path: Path, count: int) -> float:
    return measure.peak_megabytes(lambda: session(path)(cloud(count)))


def stock(folder: Path) -> Rows:
    positions, path = keras.Input((3,), name="positions"), folder / "stock.onnx"
    gdl.export_onnx(keras.Model(positions, gdl.layers.NearestEdges(K)(positions)), path)
    with measure.process() as process:
        megabytes = process.submit(stock_megabytes, path, 16_000).result()
    run = session(path)
    large, small = (functools.partial(run, cloud(count)) for count in (16_000, 4_000))
    name = f"neighbours of 16,000 points on stock onnxruntime, in {megabytes:.0f} MB"
    yield row((name, large), ("4,000", small))


def serving(folder: Path) -> Rows:
    blocks = re.findall(r"(?s)```python\n(.*?)```", GUIDE.read_text("utf-8"))
    [definition] = [block for block in blocks if "served = " in block]
    names: dict[str, Any] = {"keras": keras, "gdl": gdl}
    keras.utils.set_random_seed(0)
    exec(definition, names)
    model, path = names["served"], folder / "served.onnx"
    gdl.export_onnx(model, path, native=True)
    # About as dense as the guide's scans.
    points = cloud(100_000) * np.array([40, 40, 0.1], "float32")
    ours = functools.partial(session(path, library.for_onnxruntime()), points)
    theirs = functools.partial(model.predict_on_batch, points)
    differing = np.sum(ours().argmax(1) != theirs().argmax(1))
    name = "the guide's U-Net, untrained, on 100,000 points through the library"
    yield row((name, ours), (f"Keras; {differing} classes differ", theirs))


def main() -> None:
    parts = {part.__name__: part for part in (scipy, scaling, sampling, stock, serving)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    os.environ["KERAS_GDL_KERNELS"] = "native"
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in arguments.only for row in parts[name](Path(folder))]
    table = measure.table(["Task", "ms", "Against", "ms", "Ratio"], rows)
    print(f"On {measure.machine()}:\n\n{table}")


if __name__ == "__main__":
    main()
