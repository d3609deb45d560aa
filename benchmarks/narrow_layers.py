"""What lowers the floor: separable layers, and the direct route.

python -m benchmarks.narrow_layers [separable] [served] [events] [unused]
"""

import functools
import tempfile
from pathlib import Path

import keras

import keras_gdl as gdl
from benchmarks import contenders, floor, measure, steps, workloads
from benchmarks.sessions import open_session
from benchmarks.workloads import STACK_DEPTH, WORKLOADS

KINDS = {"separable": gdl.layers.SeparableSplineConv, "full": gdl.layers.SplineConv}
WIDTHS = 64, 128


def cloud(width: int) -> workloads.Workload:
    return workloads.workload(workloads.clouds(1, 20_000, 3, 16), width, width)


def separable() -> None:
    for width in WIDTHS:
        stacks = {name: steps.stack(cloud(width), kind) for name, kind in KINDS.items()}
        measure.compare({f"{n}, {width}": s.step for n, s in stacks.items() if s.step})


def served() -> None:
    for width in WIDTHS:
        work, runs = cloud(width), {}
        feed = {"nodes": work.nodes, "edges": work.edges, "pseudo": work.pseudo}
        inputs = {
            name: keras.Input(array.shape[1:], dtype=array.dtype.name, name=name)
            for name, array in feed.items()
        }
        for name, kind in KINDS.items():
            x, *geometry = inputs.values()
            for _ in range(STACK_DEPTH):
                x = kind(width, work.kernel_size, activation="relu")(x, *geometry)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.onnx")
                gdl.export_onnx(keras.Model(inputs, x), path, native=True)
                run = open_session(path).run
            runs[f"{name}, {width}"] = functools.partial(run, None, feed)
        measure.compare(runs)


def events() -> None:
    work = WORKLOADS["aegnn"]()
    points, channels, filters = work.kernel.shape
    operations = 2 * points * channels * (len(work.edges) + len(work.nodes) * filters)
    times = measure.timings(
        {"forward": contenders.ours(work).forward, "floor": floor.multiply_adds()}
    )
    least = operations / floor.OPERATIONS * times["floor"].seconds
    print(
        f"aegnn's forward pass takes {times['forward']} ms, and reaches "
        f"{least / times['forward'].seconds:.0%} of the rate of its multiply-adds."
    )


def unused() -> None:
    layers = {
        name: contenders.ours(WORKLOADS[name]()) for name in ("cortex/27", "cortex")
    }
    measure.compare({name: layer.step for name, layer in layers.items() if layer.step})


if __name__ == "__main__":
    measure.run_parts(__doc__, [separable, served, events, unused])
