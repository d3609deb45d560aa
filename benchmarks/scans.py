"""Labels a large LAZ file tile by tile, with the time of each step and the peak memory.

python -m benchmarks.scans [million points ...]
"""

import argparse
import tempfile
import time
from pathlib import Path

import keras
import numpy as np

import keras_gdl as gdl
from benchmarks import measure

_FEATURES = ["intensity", "return_number", "number_of_returns"]
_DENSITY = 30  # Points for each square metre, as in an airborne scan.


def generate(path: Path, count: int) -> None:
    """Points in no order, in map coordinates, with the 38 bytes of point format 8."""
    rng, side = np.random.default_rng(0), (count / _DENSITY) ** 0.5
    positions = rng.random((count, 3)) * [side, side, 1] + [770_000, 6_277_000, 20]
    data = {name: rng.integers(1, 4, count, np.uint8) for name in [*_FEATURES, "nir"]}
    gdl.Graph([], positions=positions.round(2), node_data=data).to_file(path)


def label(path: Path) -> str:
    times = [time.perf_counter()]
    scan = gdl.Graph.from_file(path, _FEATURES)
    times.append(time.perf_counter())
    tiles = gdl.TiledDataset(scan, size=25, margin=6)
    times.append(time.perf_counter())
    for _ in tiles:
        pass
    times.append(time.perf_counter())
    rows = _model(tiles).predict(tiles, verbose=0)
    times.append(time.perf_counter())
    [scores] = tiles.split(rows)
    del rows
    times.append(time.perf_counter())
    labelled = scan.replace(node_data={"classification": scores.argmax(axis=1)})
    labelled.to_file(path.with_stem("labelled"), like=path)
    times.append(time.perf_counter())
    cells = [f"{scan.num_nodes:,}", *(f"{x:.1f}" for x in np.diff(times))]
    return f"| {' | '.join(cells)} | {measure.resident_megabytes('VmHWM'):,.0f} |"


def _model(tiles: gdl.TiledDataset) -> keras.Model:
    inputs = tiles.inputs()
    positions = inputs["positions"]
    x = keras.ops.stack([keras.ops.cast(inputs[n], "float32") for n in _FEATURES], 1)
    edges = gdl.layers.NearestEdges(8)(positions, inputs["graph_ids"])
    x = gdl.layers.SplineConv(8, 2)(x, edges, gdl.layers.Cartesian(1)(positions, edges))
    return keras.Model(inputs, keras.layers.Dense(7, activation="softmax")(x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="*", type=float, default=[5, 20])
    millions = parser.parse_args().millions
    print("| Points | Read | Index | Cut | `predict` | `split` | Write | Peak, MB |")
    for count in millions:
        with tempfile.TemporaryDirectory() as folder:
            generate(path := Path(folder, "scan.laz"), int(count * 1e6))
            with measure.process() as process:
                print(process.submit(label, path).result(), flush=True)


if __name__ == "__main__":
    main()
