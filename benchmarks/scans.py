"""SplineUNet on large scans: from a LAZ file to a labelled one, and as it is served.

python -m benchmarks.scans [--folder LIDAR_HD] [--millions 2 20]
"""

import argparse
import functools
import tempfile
import time
from pathlib import Path

import numpy as np

import keras_gdl as gdl
from benchmarks import measure
from benchmarks.sessions import open_session

_FEATURES = ["intensity", "return_number", "number_of_returns"]


def generate(path: Path, scan: gdl.Graph, count: int) -> None:
    """Copies of the scan side by side, with about so many points."""
    assert scan.positions is not None
    copies = max(1, round(count / scan.num_nodes))
    places = np.divmod(np.arange(copies), round(copies**0.5))
    shifts = np.column_stack([*places, 0 * places[0]]) * np.ptp(scan.positions, axis=0)
    positions = (shifts[:, None] + scan.positions).reshape(-1, 3).round(2)
    data = {name: np.tile(scan.node_data[name], copies) for name in _FEATURES}
    gdl.Graph([], positions=positions, node_data=data).to_file(path)


def label(path: Path) -> str:
    times = [time.perf_counter()]
    scan = gdl.Graph.from_file(path, _FEATURES)
    times.append(time.perf_counter())
    tiles = gdl.TiledDataset(scan, size=50, margin=6)
    times.append(time.perf_counter())
    rows = gdl.models.SplineUNet(tiles, 7, _FEATURES).predict(tiles, verbose=0)
    times.append(time.perf_counter())
    [scores] = tiles.split(rows)
    del rows
    times.append(time.perf_counter())
    labelled = scan.replace(node_data={"classification": scores.argmax(axis=1)})
    labelled.to_file(path.with_stem("labelled"), like=path)
    times.append(time.perf_counter())
    cells = [f"{scan.num_nodes:,}", *(f"{x:.1f}" for x in np.diff(times))]
    return f"| {' | '.join(cells)} | {measure.resident_megabytes('VmHWM'):,.0f} |"


def serve(scans: list[gdl.Graph], folder: Path) -> None:
    """100,000 points from the middle of the scans, in one call."""
    positions = np.concatenate([scan.positions for scan in scans])
    rows = np.argsort(np.abs(positions - np.median(positions, 0))[:, :2].max(axis=1))
    rows = np.sort(rows[:100_000])
    feed = {"positions": positions[rows]}
    for name in _FEATURES:
        feed[name] = np.concatenate([x.node_data[name] for x in scans])[rows].astype(
            int
        )
    tiles = gdl.TiledDataset(scans, "classification", size=15)
    model, runs = gdl.models.SplineUNet(tiles, 7, _FEATURES), {}
    for name, native in (("with the library", True), ("the default file", False)):
        path = folder / f"{native}.onnx"
        gdl.export_onnx(model, path, sample=tiles, native=native, one_graph=True)
        runs[name] = functools.partial(open_session(path, native).run, None, feed)
    measure.compare(runs, rounds=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="a copy of the LiDAR HD scans")
    parser.add_argument("--millions", nargs="*", type=float, default=[2, 20])
    arguments = parser.parse_args()
    scans = gdl.datasets.load_lidar_hd(arguments.folder, _FEATURES).train
    with tempfile.TemporaryDirectory() as folder:
        serve(scans, Path(folder))
        print("| Points | Read | Index | `predict` | `split` | Write | Peak, MB |")
        for count in arguments.millions:
            generate(path := Path(folder, "scan.laz"), scans[0], int(count * 1e6))
            with measure.process() as process:
                print(process.submit(label, path).result(), flush=True)


if __name__ == "__main__":
    main()
