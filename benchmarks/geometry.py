"""The searches against SciPy's, at ten times the size, and in stock operators."""

import argparse
import functools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.spatial import KDTree

import keras_gdl as gdl
from benchmarks import measure
from benchmarks.sessions import open_session

THREADS = len(os.sched_getaffinity(0))
K = 16

Task = tuple[str, Callable[[], Any]]
Rows = Iterator[list[str]]
Feed = tuple[np.ndarray, np.ndarray]


def cloud(count: int, kind: str = "uniform") -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.random((count, 3))
    if kind == "planar":
        points[:, 2] = points[:, :2] @ [0.3, 0.6]
    elif kind == "clustered":
        centres, spreads = rng.random((50, 3)), np.geomspace(1e-4, 1e-1, 50)[:, None]
        chosen = rng.integers(50, size=count)
        points = rng.normal(centres[chosen], spreads[chosen])
    elif kind == "outlying":
        points[::100] = rng.normal(scale=1e9, size=points[::100].shape)
    elif kind == "lattice":
        points = np.floor(points * count ** (1 / 3))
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


def session(path: Path, with_library: bool = False) -> Callable[..., Any]:
    opened = open_session(path, with_library)
    names = [value.name for value in opened.get_inputs()]
    return lambda *feed: opened.run(None, dict(zip(names, feed, strict=True)))[0]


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


def stock_megabytes(path: Path, *feed: np.ndarray) -> float:
    return measure.peak_megabytes(lambda: session(path)(*feed))


def middle_of(scan: np.ndarray, count: int) -> np.ndarray:
    """A square from the middle, with the points in the scan's order."""
    if len(scan) < count:
        raise SystemExit(f"--files must hold {count:,} points, not {len(scan):,}.")
    distances = np.abs(scan[:, :2] - np.median(scan[:, :2], 0)).max(1)
    return scan[np.sort(np.argsort(distances)[:count])]


def stock_cases(files: Sequence[Path]) -> Iterator[tuple[str, Feed, Feed]]:
    """Named positions and graph ids, of 100,000 points and of 10,000."""
    counts, rng = (100_000, 10_000), np.random.default_rng(0)

    def in_graphs(
        name: str, clouds: Iterable[np.ndarray], size: int = counts[0]
    ) -> Any:
        return name, *((x, np.arange(len(x)) // size) for x in clouds)

    if files:
        scan = np.concatenate([gdl.Graph.from_file(path).positions for path in files])
        raw = [middle_of(scan, count) for count in counts]
        near = [(x - x.min(0)).astype("float32") for x in raw]
        yield in_graphs("a scan, in its files' order", near)
        yield in_graphs("the scan, shuffled", map(rng.permutation, near))
        yield in_graphs(
            "the scan, shuffled, in float64",
            map(rng.permutation, raw),
        )
    yield in_graphs("graphs of 100 points", map(cloud, counts), 100)
    for kind in ("uniform", "clustered", "outlying", "lattice", "equal"):
        yield in_graphs(kind, (cloud(count, kind) for count in counts))


def stock(folder: Path, files: Sequence[Path]) -> str:
    """A table of the default file on stock onnxruntime, against the library."""

    @functools.cache
    def exported(dtype: str, native: bool) -> Path:
        inputs = [
            keras.Input((3,), dtype=dtype, name="positions"),
            keras.Input((), dtype="int64", name="graph_ids"),
        ]
        model = keras.Model(inputs, gdl.layers.NearestEdges(K)(*inputs))
        gdl.export_onnx(model, path := folder / f"{dtype}-{native}.onnx", native=native)
        return path

    rows = []
    with measure.process() as process:
        for name, large, small in stock_cases(files):
            flat, native = (exported(large[0].dtype.name, x) for x in (False, True))
            megabytes = process.submit(stock_megabytes, flat, *large).result()
            ours, kernels = session(flat), session(native, True)
            assert np.array_equal(ours(*large), kernels(*large)), name
            runs = (ours, large), (ours, small), (kernels, large)
            tasks = {n: functools.partial(run, *x) for n, (run, x) in enumerate(runs)}
            time, *others = measure.timings(tasks, rounds=3, turn=0.3).values()
            ratios = [f"{time.seconds / other.seconds:.1f}" for other in others]
            rows.append([name, time, *ratios, f"{megabytes:.0f}"])
    header = ["100,000 points", "ms", "Over 10,000", "Over the library", "MB"]
    return measure.table(header, rows)


def main() -> None:
    parts = {part.__name__: part for part in (scipy, scaling, sampling)}
    names = [*parts, "stock"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--files",
        nargs="+",
        type=Path,
        default=[],
        help="adjacent tiles of a scan, for `stock`",
    )
    arguments = parser.parse_args()
    os.environ["KERAS_GDL_KERNELS"] = "native"
    print(f"On {measure.machine()}:")
    with tempfile.TemporaryDirectory() as folder:
        chosen = [parts[name] for name in arguments.only if name in parts]
        if rows := [row for part in chosen for row in part(Path(folder))]:
            print("\n" + measure.table(["Task", "ms", "Against", "ms", "Ratio"], rows))
        if "stock" in arguments.only:
            print("\n" + stock(Path(folder), arguments.files))


if __name__ == "__main__":
    main()
