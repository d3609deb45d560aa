"""Trains on a strip of a generated scan of a million points, then labels all of it."""

import argparse
import math
import tempfile

import keras
import numpy as np

import keras_gdl as gdl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--points", type=int, default=1_000_000)
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--batch-size", type=int, default=512)
options = parser.parse_args()
keras.utils.set_random_seed(0)


def survey(side: int) -> gdl.Graph:
    """Rolling land in scan lines. A plot is ground (0), trees (1) or roofs (2)."""
    rng = np.random.default_rng(0)
    cells = np.indices((side, side)).reshape(2, -1)
    plots = rng.integers(3, size=(side, side))
    cover = plots[*cells // 20]
    x, y = cells + rng.uniform(-0.4, 0.4, cells.shape)
    z = 5 * np.sin(x / 40) * np.cos(y / 50) + rng.normal(0, 0.03, len(x))
    z += (cover == 1) * rng.normal(0, 0.4, len(x))
    z += (cover == 2) * 0.6 * (np.abs(y % 10 - 5) - 2.5)
    points = np.stack([x, y, z], axis=1).astype("float32")
    return gdl.Graph.from_points(points, k=12, node_data={"cover": cover})


def build_model(inputs: dict[str, keras.KerasTensor]) -> keras.Model:
    x, edges = inputs["nodes"], inputs["edges"]  # No features: only shape tells.
    # A fixed scale gives an edge the same coordinates in every sample.
    pseudo = gdl.layers.Cartesian(scale=2.5)(inputs["positions"], edges)
    for filters in (16, 32):
        x = gdl.layers.SplineConv(filters, 5, activation="elu")(x, edges, pseudo)
    x = keras.ops.take(x, inputs["queries"], axis=0)
    return keras.Model(inputs, keras.layers.Dense(3, activation="softmax")(x))


with tempfile.TemporaryDirectory() as folder:
    gdl.save_graphs(folder, [survey(math.isqrt(options.points))])
    [scan] = gdl.load_graphs(folder)  # Mapped: a batch reads only its own rows.
    print(scan)

    is_labelled = np.arange(scan.num_nodes) < scan.num_nodes // 10
    train = gdl.SampledDataset(
        scan, "cover", is_labelled, (8, 8), options.batch_size, shuffle=True
    )
    model = build_model(train.inputs())
    rate = keras.optimizers.schedules.CosineDecay(0.02, options.epochs * len(train))
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    model.fit(train, epochs=options.epochs, verbose=2)

    # Points in scan order share their neighbours, so large batches waste little.
    everything = gdl.SampledDataset(
        scan, "cover", None, (None, None), batch_size=32_768
    )
    predicted = model.predict(everything, verbose=0).argmax(axis=1)
    truth = scan.node_data["cover"][~is_labelled]

accuracy = np.mean(predicted[~is_labelled] == truth)
print(f"The commonest class:  {np.bincount(truth).max() / len(truth):.2%}")
print(f"Outside the strip:    {accuracy:.2%}")
