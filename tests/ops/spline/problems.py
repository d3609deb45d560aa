"""Seeded SplineConv problems, as keyword arguments of `ops.spline_conv`."""

import numpy as np
import tensorflow as tf

import keras_gdl as gdl

FLOATS = ("nodes", "pseudo", "kernel")


def random_problem(seed):
    rng = np.random.default_rng(seed)
    dimensions = int(rng.integers(1, 6))
    degree = int(rng.integers(1, {1: 8, 2: 8, 3: 4}.get(dimensions, 2)))
    closed = rng.random(dimensions) < 0.4
    kernel_size = rng.integers(1, 4, dimensions) + degree * ~closed
    sources, targets = rng.integers(1, 30, 2)
    count = int(rng.choice([0, 1, 20, 120]))
    edges = np.stack([rng.integers(n, size=count) for n in (sources, targets)], 1)
    if seed % 4 == 0:
        edges[rng.random(count) < 0.7, seed // 4 % 2] = 0  # A hub.
    if seed % 5 == 0:
        edges = edges[np.argsort(edges[:, 1])]
    channels = rng.choice([1, 2, 3, 7, 8, 17, 33, 101])
    filters = rng.choice([1, 3, 5, 16, 19, 35])
    signals = (int(rng.integers(1, 4)),) if seed % 2 else ()
    return {
        "nodes": rng.normal(size=(*signals, sources, channels)),
        "edges": edges,
        "pseudo": rng.uniform(-0.2, 1.2, (count, dimensions)),
        "kernel": rng.normal(size=(kernel_size.prod(), channels, filters)),
        "kernel_size": kernel_size.tolist(),
        "degree": degree,
        "closed": closed.tolist(),
        "aggregation": ("sum", "mean", "max")[seed % 3],
        "num_targets": int(targets),
    }


def output_and_gradients(problem, upstream=None, dtype="float64"):
    floats = {name: tf.cast(tf.constant(problem[name]), dtype) for name in FLOATS}
    with tf.GradientTape() as tape:
        tape.watch(floats)
        output = gdl.ops.spline_conv(**{**problem, **floats})
    if upstream is None:
        upstream = np.random.default_rng(0).normal(size=output.shape)
    gradients = tape.gradient(output, floats, tf.cast(upstream, dtype))
    return {k: v.numpy() for k, v in {"output": output, **gradients}.items()}
