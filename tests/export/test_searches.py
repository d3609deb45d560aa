"""Every implementation of the searches, held to brute force."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import layers
from keras_gdl.ops.geometry import beam_search
from keras_gdl.ops.geometry.points import closeness
from keras_gdl.runtime import library
from tests import clouds
from tests.support import OnnxModel, exported


def searches(axes, dtype):
    shapes = {"x": (2,), "positions": (axes,), "targets": (axes,)}
    inputs = {
        name: keras.Input(shape, dtype=dtype, name=name)
        for name, shape in shapes.items()
    }
    for name in ("graph_ids", "target_ids"):
        inputs[name] = keras.Input((), dtype="int64", name=name)
    x, positions, targets, ids, target_ids = inputs.values()
    outputs = {"own": layers.NearestEdges(6)(positions, ids)}
    if axes == 3:
        outputs |= {
            "one_graph": layers.NearestEdges(40, radius=2.0)(positions),
            "across": layers.NearestEdges(4, 1.0)(positions, ids, targets, target_ids),
            "y": layers.Interpolation()(x, positions, targets, ids, target_ids),
            "clusters": layers.FarthestPointClusters(0.3)(positions, ids),
        }
    return keras.Model(inputs, outputs)


def brute_force(batch):
    positions, ids = batch["positions"], batch["graph_ids"]
    others = batch["targets"], batch["target_ids"]
    return {
        "own": clouds.nearest_edges(6, None, positions, ids),
        "one_graph": clouds.nearest_edges(40, 2, positions, 0 * ids),
        "across": clouds.nearest_edges(4, 1, positions, ids, *others),
        "y": clouds.interpolation(3, **batch),
        "clusters": clouds.farthest_point_clusters(0.3, positions, ids),
    }


@pytest.fixture(scope="module")
def implementations(tmp_path_factory):
    @functools.cache
    def make(axes, dtype="float32"):
        model, runners = searches(axes, dtype), {}
        specs = {x.name: tf.TensorSpec(x.shape, x.dtype) for x in model.inputs}
        for mode in ("native", "portable"):
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("KERAS_GDL_KERNELS", mode)
                traced = tf.function(lambda batch: model(batch))
                runners[mode] = traced.get_concrete_function(specs)
        stock = exported(model, tmp_path_factory.mktemp("searches"), native=True)
        kernels = OnnxModel(stock.path, kernels=library.for_onnxruntime())
        return runners | {"stock": stock, "library": kernels}

    return make


def check(runners, batch):
    expected = brute_force(batch)
    for name, run in runners.items():
        for key, actual in run(batch).items():
            label = f"{name}: {key}"
            if key == "y":
                assert_allclose(actual, expected[key], atol=1e-5, err_msg=label)
            else:
                assert_array_equal(actual, expected[key], label, strict=True)


@pytest.mark.parametrize("axes", [3, 64])
@pytest.mark.parametrize("kind", clouds.KINDS)
def test_all_agree_with_brute_force(implementations, kind, axes):
    batches = [clouds.draw(kind, sizes, axes) for sizes in clouds.SIZES]
    batches.append(clouds.draw(kind, clouds.SIZES[-1], axes, is_shuffled=True))
    runners = implementations(axes)
    for batch in batches:
        if (kind, axes) == ("far away", 3):
            # There a float32 file takes only whole numbers, which aren't rounded.
            check({mode: runners[mode] for mode in ("native", "portable")}, batch)
            batch.update(
                {name: batch[name].round() for name in ("positions", "targets")}
            )
        check(runners, batch)


def test_they_do_across_chunks_and_deep_trees(implementations):
    sizes = [700, 0, 500], [600, 5, 400]
    check(implementations(3), clouds.draw("rounded lattice", sizes))


@pytest.mark.parametrize("form", [(3,), (2, "float64")], ids=["float32", "float64"])
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(clouds.KINDS)))
def test_trees_of_every_height_give_the_kernels_edges(
    implementations, seed, kind, form
):
    # Sizes at which a tree gains a level, among others. One graph has only targets.
    rng = np.random.default_rng(seed)
    sizes = [4097, 256, 257, 16, 17, 0, 1, *rng.integers(600, size=2)]
    sizes = rng.permutation(sizes), rng.integers(200, size=len(sizes) + 1)
    batch = clouds.draw(kind, sizes, *form, is_shuffled=seed % 2, seed=seed)
    if (kind, form) == ("far away", (3,)):  # A float32 file takes only whole numbers.
        batch |= {name: batch[name].round() for name in ("positions", "targets")}
    runners = implementations(*form)
    expected = runners["native"](batch)
    for name in ("portable", "stock"):
        for key, actual in runners[name](batch).items():
            # Indices are far apart, so the tolerance only serves the interpolation.
            assert_allclose(actual, expected[key], 0, 1e-5, err_msg=f"{name}: {key}")


@pytest.mark.parametrize("kind", clouds.KINDS)
def test_the_distances_computed_follow_the_number_of_points(kind, monkeypatch):
    sizes = []

    def counting(a, b):
        sizes.append(int(tf.size(scores := closeness(a, b))))
        return scores

    monkeypatch.setenv("KERAS_GDL_KERNELS", "portable")
    monkeypatch.setattr(beam_search, "closeness", counting)
    batch = clouds.draw(kind, ([30_000], [300]))
    layers.NearestEdges(8)(batch["positions"], targets=batch["targets"])
    assert 8 < sum(sizes) / 300 < 2000


@pytest.mark.parametrize("name", ["positions", "targets"])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e20])
def test_a_position_that_is_not_finite_is_named(implementations, name, value):
    batch = clouds.draw("normal", ([9], [9]))
    batch[name][7, 1] = value
    for how, run in implementations(3).items():
        message = f"`{name}` must be finite.* in row 7"
        if how == "stock":
            message = f"invalid_input_{name}_must_be_finite"
        with pytest.raises(Exception, match=message):
            run(batch)


def on_all_paths(build, points, tmp_path, monkeypatch):
    x = keras.Input(points.shape[1:], dtype=points.dtype, name="positions")
    model = keras.Model(x, build(x))
    stock = exported(model, tmp_path, native=True)
    kernels = OnnxModel(stock.path, kernels=library.for_onnxruntime())
    yield from (lambda run=run: run({"positions": points}) for run in (stock, kernels))
    for mode in ("native", "portable"):
        monkeypatch.setenv("KERAS_GDL_KERNELS", mode)
        yield lambda: model(points)


GRID = np.indices((30, 30)).reshape(2, -1).T


@pytest.mark.parametrize(
    "points",
    [
        0.1 * GRID,
        np.float32(0.1 * GRID),
        np.float32(0.1 * GRID + 40).astype(float),
        0.1 * GRID + [500_000, 5_400_000],
    ],
    ids=["float64", "float32", "widened", "far"],
)
def test_a_grid_has_the_same_edges_and_cells_however_it_was_rounded(
    points, tmp_path, monkeypatch
):
    def build(x):
        return {
            "within": layers.NearestEdges(8, radius=0.1)(x),
            "nearest": layers.NearestEdges(4)(x),
            "cells": layers.VoxelClusters(0.1)(x),
        }

    expected = gdl.Graph.from_points(points, radius=0.1).edges
    nearest = clouds.nearest_edges(4, None, points, np.zeros(900))
    assert len(expected) == 3480
    for run in on_all_paths(build, points, tmp_path, monkeypatch):
        found = {name: np.asarray(x) for name, x in run().items()}
        assert_array_equal(
            np.unique(found["within"], axis=0), np.unique(expected, axis=0)
        )
        assert_array_equal(found["nearest"], nearest)
        assert_array_equal(found["cells"], GRID @ [1, 30])


def test_too_many_edges_are_refused_before_they_are_stored(tmp_path, monkeypatch):
    search, points = layers.NearestEdges(100_000, radius=1), np.zeros((50_000, 3), "f4")
    for run in on_all_paths(search, points, tmp_path, monkeypatch):
        with pytest.raises(Exception, match=r"more.edges.than.the.limit"):
            run()


@pytest.mark.parametrize(("k", "radius"), [(200, None), (100_000, 0.3)])
def test_a_large_k_finds_what_brute_force_does(k, radius, tmp_path, monkeypatch):
    points = np.random.default_rng(0).integers(9, size=(500, 3)).astype("f4") / 8
    expected = clouds.nearest_edges(k, radius, points, np.zeros(500))
    for run in on_all_paths(
        layers.NearestEdges(k, radius), points, tmp_path, monkeypatch
    ):
        assert_array_equal(run(), expected)
