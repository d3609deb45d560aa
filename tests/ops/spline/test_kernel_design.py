import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl.ops.spline import kernel_design
from tests.ops.spline.reference import dense_basis
from tests.support import ramp_feed, ramp_layer, ramp_model


def built(kernel_size, degree=1, closed=False, dtype="float64", **options):
    layer = gdl.layers.SplineConv(
        2, kernel_size, degree, closed, dtype=dtype, **options
    )
    layer.build((None, 3), (None, len(kernel_size)))
    return layer


def design(layer, pseudo):
    closed = np.broadcast_to(layer.closed, len(layer.kernel_size))
    return np.array(
        [dense_basis(u, layer.kernel_size, layer.degree, closed) for u in pseudo]
    )


def on_grid(radius, layer=gdl.layers.Cartesian, spacing=1):
    grid = gdl.Graph.from_grid((12, 12), radius)
    return layer()(grid.positions * spacing, grid.edges)


@pytest.mark.parametrize("degree", [1, 3])
def test_usage_is_the_mean_of_the_basis(degree, monkeypatch):
    monkeypatch.setattr(kernel_design, "_VALUES_AT_ONCE", 7 * (degree + 1) ** 2)
    layer = built([5, 4], degree, [False, True])
    pseudo = np.random.default_rng(0).uniform(-0.2, 1.2, (40, 2))
    assert_allclose(layer.usage(pseudo), design(layer, pseudo).mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_unused_points_are_those_without_a_gradient(dtype):
    layer, pseudo = built([13, 7], dtype=dtype), on_grid(3).numpy()[:500]
    with tf.GradientTape() as tape:
        output = layer(np.ones((1, 3)), np.zeros((500, 2), int), pseudo)
    trains = tape.gradient(output, layer.kernel).numpy().any(axis=(1, 2))
    assert not trains.all()
    assert_array_equal(layer.usage(pseudo.astype("float64")) > 0, trains)


def test_one_axis_needs_no_column():
    assert ramp_layer().usage([0, 0.25]).tolist() == [0.75, 0.25, 0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (([2],), ([3],)),
        (([5, 3, 4],), ([9, 5, 7],)),
        (([4, 5], 3), ([5, 7], 3)),
        (([9], 7), ([11], 7)),
        (([3, 4], 2, [True, False]), ([6, 6], 2, [True, False])),
        (([4], 2, True), ([6], 2, False)),
        (([2, 2],), ([5, 4], 3)),
    ],
)
def test_a_refit_to_a_finer_layout_is_exact(old, new):
    rng = np.random.default_rng(0)
    layer = built(*old, activation="tanh", bias_initializer="normal")
    refitted = layer.refit(*new)
    pseudo = np.clip(rng.uniform(-0.1, 1.1, (200, len(old[0]))), 0, 1)
    inputs = rng.normal(size=(200, 3)), np.arange(200).repeat(2).reshape(-1, 2), pseudo
    assert refitted.kernel.shape[0] == np.prod(new[0])
    assert_allclose(refitted(*inputs), layer(*inputs), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "new", [([3, 4], 1, False), ([5, 4], 3, False), ([4, 6], 2, [False, True])]
)
def test_any_other_refit_is_the_closest(new):
    layer = built([6, 5], 2, [True, False])
    refitted = layer.refit(*new)
    pseudo = (np.indices((48, 48)).reshape(2, -1).T + 0.5) / 48
    before, after = design(layer, pseudo), design(refitted, pseudo)
    wanted = before @ layer.kernel.numpy().reshape(30, -1)
    least = np.linalg.lstsq(after, wanted, rcond=None)[1].sum()
    error = np.square(after @ refitted.kernel.numpy().reshape(-1, 6) - wanted).sum()
    assert error == pytest.approx(least, rel=1e-3)


def test_a_refitted_bipartite_layer_keeps_its_root_and_leaves_the_old_one():
    layer = gdl.layers.SplineConv(2, 3, use_bias=False)
    inputs = np.eye(3), np.array([[2, 0]]), np.array([0.3]), np.ones((1, 5))
    expected, refitted = layer(*inputs), layer.refit(5)
    assert_allclose(refitted(*inputs), expected, atol=1e-6)
    refitted.root_kernel.assign(np.zeros((5, 2)))
    assert_array_equal(layer(*inputs), expected)


def test_a_model_with_a_refitted_layer_saves_and_loads(tmp_path):
    model = keras.models.clone_model(ramp_model(), clone_function=lambda x: x.refit(5))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(loaded.weights[0].numpy().ravel(), [10, 15, 20, 25, 30])
    assert_allclose(loaded(ramp_feed()), [[0], [15]])


@pytest.mark.parametrize("spacing", [1, 0.1])
@pytest.mark.parametrize("radius", [1, 2, 3])
def test_a_grid_gets_its_window(radius, spacing):
    side = 2 * radius + 1
    assert gdl.suggest_kernel_size(on_grid(radius, spacing=spacing)) == (side, side)


def test_each_axis_gets_its_own_size():
    rng = np.random.default_rng(0)
    quarters = rng.integers(5, size=5000) / 4
    pseudo = np.stack(
        [rng.random(5000), quarters, quarters[::-1], np.full(5000, 0.5)], 1
    )
    closed = [False, False, True, False]
    assert gdl.suggest_kernel_size(pseudo, closed=closed, max_size=7) == (7, 5, 4, 2)


def test_scarce_or_crowded_data_gets_a_smaller_kernel():
    even = np.linspace(0, 1, 1000)
    # Each inner point of k gets 1000 / (k - 1) edges.
    assert gdl.suggest_kernel_size(even, max_size=200)[0] in (100, 101)
    # Below 0.1, the data reaches two points of any kernel of up to 11.
    assert gdl.suggest_kernel_size(even * 0.1) == (4,)
    assert gdl.suggest_kernel_size(np.ones((3, 5)), degree=2, max_size=512) == (3,) * 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gdl.layers.SplineConv(1, 3).usage([0.5]), "no kernel yet"),
        (lambda: gdl.layers.SplineConv(1, 3).refit(5), "no kernel yet"),
        (lambda: built([3, 3]).usage([0.5]), r"\[num_edges, 2\].*\(1, 1\)"),
        (lambda: built([3]).usage([np.nan]), "must be finite"),
        (lambda: built([3]).refit(degree=3), "must exceed `degree`"),
        (lambda: built([3]).refit([3, 3]), "each of the 1 dimensions"),
        (lambda: built([3]).refit(513), "up to 512 control points"),
        (lambda: gdl.suggest_kernel_size([]), "at least one edge"),
        (lambda: gdl.suggest_kernel_size(np.ones((2, 90))), "1 to 5 dimensions"),
        (lambda: gdl.suggest_kernel_size([0.5], 3, max_size=3), "from 4 to 512"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
