"""Positions keep their digits from the graph to the exported file's kernels."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import layers
from keras_gdl.runtime import library
from tests.export.test_native import calls_in
from tests.support import OnnxModel, exported

MAP = np.array([500_000, 5_400_000, 100])


def scans(offset=0, unit=1, seed=0):
    rng = np.random.default_rng(seed)
    clouds = [unit * (30 * rng.random((count, 3)) + offset) for count in (400, 250)]
    return gdl.GraphDataset([gdl.Graph([], positions=points) for points in clouds])


def network(inputs, unit=1):
    """It has every layer that takes positions."""
    keras.utils.set_random_seed(0)
    points, ids = inputs["positions"], inputs["graph_ids"]
    edges = layers.NearestEdges(6, radius=5 * unit)(points, ids)
    centre = layers.GlobalGraphPooling()(points, inputs["graph_sizes"])
    outputs = {
        "linked": edges,
        "pseudo": layers.Spherical()(points, edges, ids),
        "cells": layers.VoxelClusters(4 * unit)(points, ids),
        "out": layers.Distance()(
            points, keras.ops.stack([0 * ids, ids], 1), None, centre
        ),
    }
    clusters = layers.FarthestPointClusters(0.2)(points, ids)
    coarse = layers.ClusterPooling("mean")(points, clusters)
    coarse_ids = layers.CoarseGraph()(clusters, edges, graph_ids=ids)["graph_ids"]
    x = layers.SplineConv(2, 3)(
        inputs["nodes"], edges, layers.Cartesian()(points, edges, ids)
    )
    x = layers.ClusterPooling()(x, clusters)
    outputs["y"] = layers.Interpolation()(x, coarse, points, coarse_ids, ids)
    return keras.Model(inputs, outputs)


def assert_same(actual, expected):
    for name, wanted in expected.items():
        assert_allclose(actual[name], wanted, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("seed", range(4))
def test_neither_offset_nor_unit_changes_a_result(seed, kernels):
    rng = np.random.default_rng(seed)
    offset, unit = rng.normal(size=3) * 10.0 ** (2 * seed + 1), 10 ** rng.uniform(-9, 6)
    near, far = scans(seed=seed), scans(offset, unit, seed)
    expected = network(near.inputs())(near[0][0])
    assert_same(network(far.inputs(), unit).predict(far, verbose=0), expected)


def test_a_model_that_was_built_near_the_origin_takes_a_scan_far_from_it():
    model, far = network(scans().inputs()), scans(MAP)
    assert model.input["positions"].dtype == "float32"
    expected = model(scans()[0][0])
    assert_same(model.predict(far, verbose=0), expected)
    assert_same(model(far[0][0]), expected)


@pytest.mark.parametrize("built_at", [0, MAP], ids=["near", "far"])
def test_an_exported_file_keeps_the_digits_with_and_without_the_library(
    built_at, tmp_path
):
    model, far = network(scans(built_at).inputs()), scans(MAP)
    stock = exported(model, tmp_path, sample=far, native=True)
    wide = {name for name in calls_in(stock.path) if name.endswith("F64")}
    assert {name.removesuffix("F64") for name in wide} == {
        *("NearestEdges", "NearestSources", "FarthestPointClusters", "EdgeCoordinates"),
        *("VoxelClusters", "ClusterPooling", "GraphPooling", "InterpolationWeights"),
    }
    expected = network(scans().inputs())(scans()[0][0])
    for served in (stock, OnnxModel(stock.path, kernels=library.for_onnxruntime())):
        assert_same(served(far[0][0]), expected)


class Block(keras.layers.Layer):
    def __init__(self, change=lambda points: points, **kwargs):
        super().__init__(**kwargs)
        self.change = change
        self.search, self.coordinates = layers.NearestEdges(1), layers.Cartesian()

    def call(self, points):
        points = self.change(points)
        return self.coordinates(points, self.search(points))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    ("policy", "start", "cure"),
    [
        ("mixed_float16", np.float32(100), "autocast=False"),
        ("mixed_bfloat16", np.float32(100), "autocast=False"),
        ("float32", np.float64(5e6), "the dtype float64"),
    ],
)
def test_a_layer_of_ones_own_rounds_no_positions(policy, start, cure, wrap):
    points = tf.constant(start + np.array([[0], [0.02], [0.05], [0.09]], start.dtype))
    expected = Block(autocast=False)(points)
    keras.config.set_dtype_policy(policy)
    assert len(np.unique(expected)) > 2
    assert_array_equal(wrap(Block())(points), expected)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=cure):
        wrap(Block(lambda points: 2 * points))(points)


class Offsets(keras.layers.Layer):
    def call(self, points):
        return points[1:] - points[:-1]


def centred(points):
    return points - keras.ops.mean(points, 0)


ROUNDED = pytest.raises(tf.errors.InvalidArgumentError, match="the dtype float64")


@pytest.mark.parametrize(
    ("built_at", "body"),
    [
        (MAP, Offsets()),
        (0, centred),
        (0, lambda points: keras.ops.matmul(points, np.eye(3, dtype="float32"))),
    ],
    ids=["own layer", "centred", "product"],
)
def test_other_uses_of_rounded_positions_are_refused(built_at, body):
    inputs = scans(built_at).inputs()
    model = keras.Model(inputs, body(inputs["positions"]))
    rng = np.random.default_rng(0)
    places = [MAP + 1e5 * n + 30 * rng.random((50, 3)) for n in range(4)]
    for far in scans(MAP), gdl.GraphDataset([gdl.Graph([], None, p) for p in places]):
        with ROUNDED:
            model.predict(far, verbose=0)
    assert np.isfinite(model.predict(scans(), verbose=0)).all()


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_a_plain_call_refuses_features_from_rounded_positions(wrap):
    def pooled(inputs):
        x = keras.layers.Dense(5, kernel_initializer="ones")(
            centred(inputs["positions"])
        )
        sizes = inputs["graph_sizes"]
        return wrap(keras.Model(inputs, layers.GlobalGraphPooling("max")(x, sizes)))

    near, far = scans(), scans(MAP)
    with ROUNDED:
        pooled(near.inputs())(far[0][0])
    expected = pooled(near.inputs())(near[0][0])
    assert_allclose(pooled(far.inputs())(far[0][0]), expected, rtol=1e-5)


def test_a_float32_file_refuses_positions_that_need_float64(tmp_path):
    points = keras.Input((3,), name="points")
    model = keras.Model(points, Block()(points))
    served, near = exported(model, tmp_path), scans()[0][0]["positions"]
    for good in (near, near[:0], near.round() + MAP.astype("float32")):
        assert_allclose(served({"points": good}), model(good), atol=1e-6)
    with pytest.raises(Exception, match="far_from_the_origin_need_float64"):
        served({"points": near + MAP.astype("float32")})


def test_a_tape_that_watches_the_rounded_positions_gets_their_gradient():
    class Forces(keras.layers.Layer):
        def call(self, points):
            with tf.GradientTape() as tape:
                tape.watch(points)
                lengths = distance(points, np.array([[0, 1]]))
            return tape.gradient(lengths, points)

    distance = layers.Distance(1.0)
    forces = Forces()(MAP + np.array([[0, 0, 0], [0.03, 0.04, 0]]))
    assert_allclose(forces, [[-0.6, -0.8, 0], [0.6, 0.8, 0]], atol=1e-6)


def test_normalization_centres_before_it_rounds():
    points = scans(MAP)[0][0]["positions"]
    expected = (points - points.mean(0)) / points.std(0)
    assert_allclose(
        layers.GraphNormalization()(points, np.array([650])), expected, atol=1e-5
    )


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(("channels", "units"), [(20, 8), (3, 3)])
def test_features_in_a_half_type_serve_as_positions(channels, units, wrap):
    keras.config.set_dtype_policy("mixed_float16")
    keras.utils.set_random_seed(0)
    x = keras.Input((channels,))
    model = keras.Model(x, layers.NearestEdges(2)(keras.layers.Dense(units)(x)))
    assert wrap(model)(tf.random.normal((9, channels))).shape == (18, 2)
