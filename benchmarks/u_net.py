"""A U-Net on raw points, with full and with separable layers: a step, and serving.

python -m benchmarks.u_net [training] [serving]
"""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_gdl as gdl
from benchmarks import measure
from benchmarks.sessions import open_session
from keras_gdl import layers

WIDTHS, CLASSES = (32, 64, 128, 256), 7
KINDS = {"full": "SplineConv", "separable": "SeparableSplineConv"}


def scan(count: int) -> np.ndarray:
    """A rough terrain with 16 points on a square metre, in no order."""
    rng = np.random.default_rng(0)
    ground = rng.random((count, 2)) * (count / 16) ** 0.5
    heights = np.sin(ground).sum(1) + rng.exponential(0.3, count)
    return np.column_stack([ground, heights]).astype("float32")


def build(kind: str, normalization: Callable[[], keras.Layer]) -> keras.Model:
    def block(x: Any, width: int, *geometry: Any) -> Any:
        x = getattr(layers, KINDS[kind])(width, 3, use_bias=False)(x, *geometry)
        return normalization()(x)

    def level(x: Any, points: Any, depth: int) -> Any:
        edges = layers.NearestEdges(16)(points)
        geometry = edges, layers.Cartesian(0.6 * 2**depth)(points, edges)
        x = block(x, WIDTHS[depth], *geometry)
        if depth + 1 < len(WIDTHS):
            clusters = layers.FarthestPointClusters(0.25)(points)
            centres = layers.ClusterPooling("mean")(points, clusters)
            below = level(layers.ClusterPooling("max")(x, clusters), centres, depth + 1)
            below = layers.Interpolation()(below, centres, points)
            x = keras.layers.Concatenate()([x, below])
        return block(x, WIDTHS[depth], *geometry)

    points = keras.Input((3,), name="positions")
    x = level(keras.ops.ones_like(points), points, 0)
    return keras.Model(points, keras.layers.Dense(CLASSES, activation="softmax")(x))


def keras_normalization() -> Callable[[Any], Any]:
    return lambda x: keras.layers.ReLU()(keras.layers.BatchNormalization()(x))


def models() -> dict[str, keras.Model]:
    ours = functools.partial(layers.BatchNormalization, activation="relu")
    return {
        **{kind: build(kind, keras_normalization) for kind in KINDS},
        "separable, with our BatchNormalization": build("separable", ours),
    }


def training() -> None:
    points, steps = scan(40_000), {}
    labels = np.arange(len(points)) % CLASSES
    for name, model in models().items():
        model.compile("adam", "sparse_categorical_crossentropy")
        steps[name] = functools.partial(model.train_on_batch, points, labels)
    measure.compare(steps)


def serving() -> None:
    feed, runs = {"positions": scan(100_000)}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models().items():
            gdl.export_onnx(model, path := Path(folder, "model.onnx"), native=True)
            runs[name] = functools.partial(open_session(path).run, None, feed)
    measure.compare(runs)


if __name__ == "__main__":
    measure.run_parts(__doc__, [training, serving])
