"""MNIST on 4,096 random points of a sphere, after Bruna et al. (ICLR 2014).

Each digit is projected onto a hemisphere that is turned at random. The 9 is left out,
because a turned 6 looks the same.

    python examples/mnist_sphere.py spectral local dense nearest
"""

import argparse
import functools
from collections.abc import Callable

import keras
import numpy as np
from keras import KerasTensor
from scipy import ndimage
from scipy.spatial.transform import Rotation

import keras_gdl as gdl

POINTS, CLASSES, BATCH_SIZE = 4096, 9, 128


def random_axes(noise: float | None, rng: np.random.Generator) -> np.ndarray:
    """The principal axes of diag(1, 2, 3) plus noise of that variance, or any axes."""
    if noise is None:
        return Rotation.from_quat(rng.normal(size=4)).as_matrix()
    matrix = np.diag([1.0, 2.0, 3.0]) + rng.normal(0, noise**0.5, (3, 3))
    axes = np.linalg.eigh(matrix.T @ matrix).eigenvectors
    down, right, _ = (axes * np.sign(axes.diagonal())).T
    return np.stack([down, right, np.cross(down, right)])


def project(
    images: np.ndarray,
    points: np.ndarray,
    noise: float | None,
    rng: np.random.Generator,
) -> np.ndarray:
    signals = np.zeros((len(images), len(points), 1), "float16")
    for image, signal in zip(images, signals, strict=True):
        turned = random_axes(noise, rng) @ points.T
        front = turned[2] > 0
        pixels = 13.5 * (1 + turned[:2, front])
        signal[front, 0] = ndimage.map_coordinates(image / 255, pixels, order=3)
    return signals


def spectral(x: KerasTensor, points: np.ndarray) -> KerasTensor:
    """SP32K-MP3000-FC300, with 2,048 modes and 64 coefficients."""
    graph = gdl.Graph.from_points(points, k=8, symmetric=True, sigma=0.06)
    spectrum = gdl.spectrum(graph, modes=2048, normalization="symmetric")
    _, clusters = gdl.coarsen(graph, "covering", size=375)

    basis = gdl.layers.FixedSpectrum(spectrum)(x)
    # Small multipliers change faster, and the normalization restores the scale.
    small = keras.initializers.RandomUniform(-0.01, 0.01)
    conv = gdl.layers.SpectralConv(8, 64, activation="relu", kernel_initializer=small)
    x = gdl.layers.ClusterPooling("max", clusters=clusters)(conv(x, basis))
    x = keras.layers.BatchNormalization(momentum=0.9)(keras.layers.Flatten()(x))
    return keras.layers.Dense(300, activation="relu")(x)


def local(x: KerasTensor, points: np.ndarray, stages: int) -> KerasTensor:
    """LRF4620-MP2000, and then FC300 or LRF500-MP250, on 1,155 clusters of points."""

    def pool(x: KerasTensor, graph: gdl.Graph, size: int, mode: str) -> tuple:
        graph, clusters = gdl.coarsen(graph, "covering", size)
        near = gdl.Graph.from_points(graph.positions, k=30, symmetric=True, sigma=0.3)
        return gdl.layers.ClusterPooling(mode, clusters=clusters)(x), near

    graph = gdl.Graph.from_points(points, k=8, symmetric=True, sigma=0.06)
    x, graph = pool(x, graph, 1155, "mean")
    x = gdl.layers.LocallyConnected(4, graph, activation="relu")(x)
    x, graph = pool(x, graph, 500, "max")
    if stages == 1:
        return keras.layers.Dense(300, activation="relu")(keras.layers.Flatten()(x))
    x = gdl.layers.LocallyConnected(1, graph, activation="relu")(x)
    return keras.layers.Flatten()(pool(x, graph, 250, "max")[0])


def dense(x: KerasTensor, points: np.ndarray) -> KerasTensor:
    """FC2048-FC512."""
    x = keras.layers.Dense(2048, activation="relu")(keras.layers.Flatten()(x))
    return keras.layers.Dense(512, activation="relu")(x)


# The hidden layers and the learning rate.
NETWORKS: dict[str, tuple[Callable[..., KerasTensor], float]] = {
    "spectral": (spectral, 0.005),
    "local": (functools.partial(local, stages=1), 0.005),
    "local2": (functools.partial(local, stages=2), 0.005),
    "dense": (dense, 0.001),
}


def nearest(known: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The row of `known` that is closest to each query."""
    known, queries = known[..., 0].astype("float32"), queries[..., 0].astype("float32")
    halves = np.einsum("ij,ij->i", known, known) / 2
    blocks = np.array_split(queries, 16)
    return np.concatenate([(halves - block @ known.T).argmin(1) for block in blocks])


def compiled(name: str, points: np.ndarray, steps: int) -> keras.Model:
    hidden, rate = NETWORKS[name]
    signals = keras.Input((POINTS, 1), name="signals")
    logits = keras.layers.Dense(CLASSES)(hidden(signals, points))
    model = keras.Model(signals, logits, name=name)
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(rate, steps)),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="+", choices=[*NETWORKS, "nearest"])
    parser.add_argument("--noise", type=float, default=0.2, help="how far digits turn")
    parser.add_argument("--uniform", action="store_true", help="turn digits any way")
    parser.add_argument(
        "--fixed", action="store_true", help="turn digits once, not anew each epoch"
    )
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--validate", action="store_true", help="test on 6,000 of the training images"
    )
    parser.add_argument("--onnx", help="a file to export the spectral model to")
    options = parser.parse_args()

    (images, y), (unseen, y_test) = (
        (images[labels != 9], labels[labels != 9])
        for images, labels in gdl.datasets.load_mnist()
    )
    if options.validate:
        images, y, unseen, y_test = images[:-6000], y[:-6000], images[-6000:], y[-6000:]
    split = "validation" if options.validate else "test"

    rng = np.random.default_rng(options.seed)
    points = rng.normal(size=(POINTS, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    noise = None if options.uniform else options.noise
    x, x_test = (project(part, points, noise, rng) for part in (images, unseen))

    def report(name: str, predicted: np.ndarray) -> None:
        print(f"{name}: {np.mean(predicted != y_test):.2%} {split} error", flush=True)

    if "nearest" in options.networks:
        report("nearest", y[nearest(x, x_test)])

    keras.utils.set_random_seed(options.seed)
    steps = options.epochs * len(y) // BATCH_SIZE
    names = [name for name in options.networks if name in NETWORKS]
    models = [compiled(name, points, steps) for name in names]
    # The networks take turns, so that they share each epoch's projection.
    for epoch in range(options.epochs if models else 0):
        if epoch and not options.fixed:
            x = project(images, points, noise, rng)
        for model in models:
            print(model.name, end=": ")
            model.fit(x, y, BATCH_SIZE, epoch + 1, initial_epoch=epoch, verbose=2)
    for model in models:
        report(model.name, model.predict(x_test, BATCH_SIZE, verbose=0).argmax(axis=1))
        if model.name == "spectral" and options.onnx:
            gdl.export_onnx(model, options.onnx, sample=x_test[:8])


if __name__ == "__main__":
    main()
