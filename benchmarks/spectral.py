"""The spectral parts beside their floors, as ratios within one run.

python -m benchmarks.spectral [convolution] [batch] [spectrum] [surface]
"""

import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import robust_laplacian
import tensorflow as tf
from scipy.sparse import csgraph, linalg

import keras_gdl as gdl
from benchmarks import measure, workloads


def convolution() -> None:
    """Forward and backward, with gradients for the nodes and the kernel."""
    count, modes, channels, batch = 4096, 2048, 8, 64
    normal = np.random.default_rng(0).standard_normal
    # The time doesn't depend on the vectors being orthogonal.
    vectors = tf.constant(normal((count, modes), np.float32))
    basis = gdl.layers.FixedSpectrum(gdl.Spectrum(np.arange(modes), vectors.numpy()))
    x, upstream = tf.unstack(normal((2, batch, count, channels), np.float32))

    def step_of(layer: gdl.layers.SpectralConv) -> Callable[[], Any]:
        @tf.function
        def step(x: tf.Tensor, upstream: tf.Tensor) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x, basis(x))
            return y, tape.gradient(y, [x, *layer.trainable_weights], upstream)

        return lambda: step(x, upstream)

    @tf.function
    def products(vectors: tf.Tensor, *columns: tf.Tensor) -> Any:
        return [vectors @ tf.matmul(vectors, c, transpose_a=True) for c in columns]

    columns = [tf.reshape(tensor, [count, -1]) for tensor in (x, upstream)]
    measure.compare(
        {
            "the four products with the basis": lambda: products(vectors, *columns),
            "SpectralConv, free": step_of(gdl.layers.SpectralConv(channels)),
            "SpectralConv, kernel_size=64": step_of(
                gdl.layers.SpectralConv(channels, 64)
            ),
        },
        rounds=15,
    )


def batch() -> None:
    """The same step on a batch of uneven graphs, each with a basis and a mass."""
    rng, modes, channels = np.random.default_rng(0), 128, 64
    sizes = rng.integers(2000, 8000, 8)
    x, upstream, vectors = (
        tf.constant(rng.standard_normal((sizes.sum(), width), np.float32))
        for width in (channels, channels, modes)
    )
    values = np.sort(rng.random((len(sizes), modes), np.float32))
    mass = rng.random(sizes.sum(), np.float32)
    basis = {
        "values": tf.constant(values),
        "vectors": vectors,
        "mass": tf.constant(mass),
    }
    inputs = x, basis, tf.constant(sizes), upstream

    def step_of(layer: keras.Layer) -> Callable[[], Any]:
        @tf.function
        def step(
            x: tf.Tensor, basis: Any, sizes: tf.Tensor, upstream: tf.Tensor
        ) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x, basis, sizes)
            return y, tape.gradient(y, [x, *layer.trainable_weights], upstream)

        return lambda: step(*inputs)

    @tf.function
    def products(bases: list[tf.Tensor], *columns: list[tf.Tensor]) -> Any:
        return [
            [v @ tf.matmul(v, c, transpose_a=True) for c in own]
            for v, *own in zip(bases, *columns, strict=True)
        ]

    parts = [tf.split(tensor, sizes) for tensor in (vectors, x, upstream)]
    measure.compare(
        {
            "the four products with each basis": lambda: products(*parts),
            "HeatDiffusion": step_of(gdl.layers.HeatDiffusion()),
            "SpectralConv over eigenvalues, kernel_size=8": step_of(
                gdl.layers.SpectralConv(channels, 8, "eigenvalue")
            ),
        },
        rounds=15,
    )


def surface() -> None:
    graph = gdl.Graph.from_mesh(*workloads.terrain(100_000))
    points = np.pad(np.array(graph.positions, np.float64), [(0, 0), (0, 1)])
    start = time.perf_counter()
    values = gdl.surface_spectrum(graph, modes=100).values
    middle = time.perf_counter()
    stiffness, mass = robust_laplacian.mesh_laplacian(points, graph.faces)
    expected = linalg.eigsh(stiffness, 100, mass, sigma=-0.1 / mass.sum(), tol=1e-8)[0]
    ours, bare = middle - start, time.perf_counter() - middle
    np.testing.assert_allclose(values, np.sort(expected), atol=1e-6 * values[-1])
    print(f"100 modes of a surface of 100,000 vertices: {ours:.1f} s")
    print(f"robust-laplacian and eigsh: {bare:.1f} s. Ratio {ours / bare:.2f}")


def spectrum() -> None:
    graph = gdl.Graph.from_mesh(*workloads.terrain(100_000))
    matrix = csgraph.laplacian(graph.to_adjacency().astype(np.float64)).tocsc()
    start = time.perf_counter()
    values = gdl.spectrum(graph, modes=100).values
    middle, peak = time.perf_counter(), measure.resident_megabytes("VmHWM")
    expected = linalg.eigsh(matrix, 100, sigma=-1e-6)[0]
    ours, bare = middle - start, time.perf_counter() - middle
    np.testing.assert_allclose(values, np.sort(expected), atol=1e-10)
    print(f"100 modes of 100,000 vertices: {ours:.1f} s, eigsh {bare:.1f} s")
    print(f"Ratio {ours / bare:.2f}; the whole process peaked at {peak:,.0f} MB")


if __name__ == "__main__":
    # The spectrum comes first, while the process's peak memory is still its own.
    measure.run_parts(__doc__, [spectrum, surface, convolution, batch])
