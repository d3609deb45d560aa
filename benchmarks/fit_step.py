"""A `fit` step of examples/mnist_superpixels.py, beside the first release's.

The time covers batching, coordinates, clustering, pooling and the optimizer too.
"""

import argparse
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import measure
from benchmarks.commits import FIRST_RELEASE, Commit

IMAGES, BATCH_SIZE, STEPS = 1024, 64, 160


def one_epoch(folder: str | None) -> Callable[[], Any]:
    """The example's model and training, on the first images over and over."""
    import keras

    import keras_gdl as gdl
    from examples.mnist_superpixels import build_model

    keras.utils.set_random_seed(0)
    (images, labels), _ = gdl.datasets.load_mnist(folder)
    graphs = [gdl.Graph.from_image(image, 75) for image in images[:IMAGES]]
    taken = np.arange(STEPS * BATCH_SIZE) % IMAGES
    train = gdl.GraphDataset(
        [graphs[i] for i in taken], labels[taken], batch_size=BATCH_SIZE, shuffle=True
    )
    model = build_model(train.inputs(), polar=False)
    rate = keras.optimizers.schedules.CosineDecay(0.01, 10 * STEPS)
    model.compile(
        keras.optimizers.AdamW(rate, weight_decay=0.02),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return lambda: model.fit(train, verbose=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder of MNIST's four idx files")
    parser.add_argument("--against", default=FIRST_RELEASE, help="a commit")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    # Another process can't import a function from __main__.
    make = importlib.import_module("benchmarks.fit_step").one_epoch
    with Commit(arguments.against) as before, Commit(None) as now:
        trees = {arguments.against[:7]: before, "working tree": now}
        epochs = {name: t.prepare(make, arguments.data) for name, t in trees.items()}
        timings = measure.timings(epochs, arguments.rounds)
    baseline = timings[arguments.against[:7]].seconds
    rows = [
        [
            name,
            measure.Timing(t.seconds / STEPS, t.spread),
            f"{baseline / t.seconds:.2f}",
        ]
        for name, t in timings.items()
    ]
    print(measure.machine())
    print(measure.table(["", "ms a step", "Speed-up"], rows))


if __name__ == "__main__":
    main()
