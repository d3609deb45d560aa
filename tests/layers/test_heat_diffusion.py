import keras
import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl.layers import HeatDiffusion
from tests.graphs import dense_laplacian, path, tangle
from tests.surfaces import cloud, lump, sphere


def diffused(x, basis, times):
    layer = HeatDiffusion(keras.initializers.Constant(np.array(times)), dtype="float64")
    return layer(x, basis).numpy()


def test_each_channel_follows_the_heat_kernel_for_its_own_time():
    rng, times = np.random.default_rng(0), [0, 0.3, 2]
    graph, x = tangle(rng, 20, 25), rng.normal(size=(4, 20, 3))
    kernels = [scipy.linalg.expm(-t * dense_laplacian(graph)) for t in times]
    expected = np.einsum("cnm,bmc->bnc", kernels, x)
    assert_allclose(diffused(x, gdl.spectrum(graph), times), expected, atol=1e-12)


@pytest.mark.parametrize("is_cloud", [False, True])
def test_heat_on_a_sphere_follows_the_exact_solution(is_cloud):
    mesh = sphere()
    basis = gdl.surface_spectrum(cloud(mesh.positions) if is_cloud else mesh, 16)
    x, y, z = mesh.positions.T[..., None]

    def exact(t):
        return 1 + z * np.exp(-2 * t) + x * y * np.exp(-6 * t)

    times = np.array([0, 0.1, 0.5, 20])
    assert_allclose(diffused(exact(0 * times), basis, times), exact(times), atol=0.005)


def test_the_amount_of_heat_stays():
    basis, x = (
        gdl.surface_spectrum(lump(), 10),
        np.random.default_rng(0).random((162, 2)),
    )
    assert_allclose(basis.mass @ diffused(x, basis, [0.1, 3]), basis.mass @ x)


def test_a_negative_time_counts_as_zero():
    x = np.arange(4.0)[:, None]
    assert_allclose(diffused(x, gdl.spectrum(path(4)), [-5]), x, atol=1e-12)


def test_fit_finds_the_time_from_zero_and_keeps_it_from_going_negative():
    basis = gdl.surface_spectrum(lump(), 10)
    weights = np.random.default_rng(0).normal(size=(32, 10, 2))
    x = basis.vectors @ weights
    y = basis.vectors @ (weights * np.exp(-np.outer(basis.values, [0.2, -0.2])))
    signals, layer = keras.Input((162, 2)), HeatDiffusion()
    model = keras.Model(
        signals, layer(signals, gdl.layers.FixedSpectrum(basis)(signals))
    )
    model.compile(keras.optimizers.SGD(0.2), "mse")
    model.fit(x, y, batch_size=2, epochs=5, verbose=0)
    assert_allclose(layer.times * basis.mass.sum() / (4 * np.pi), [-0.2, 0], atol=1e-3)


@pytest.mark.parametrize("radius", [1, 100, 0.01])
def test_it_learns_to_halve_a_signal_in_any_unit(radius):
    ball = lump(2, [radius] * 3)
    basis, x = gdl.surface_spectrum(ball, 9), ball.positions[None, :, 2:] / radius
    signals = keras.Input((162, 1))
    y = HeatDiffusion()(signals, gdl.layers.FixedSpectrum(basis)(signals))
    model = keras.Model(signals, y)
    model.compile(keras.optimizers.Adam(0.02), "mse")
    model.fit(x.repeat(200, 0), x.repeat(200, 0) / 2, batch_size=1, verbose=0)
    assert_allclose(model(x), x / 2, atol=5e-3)


def through_file(name):
    def copy(source, target, folder):
        (source.save_weights if "weights" in name else source.save)(folder / name)
        target.load_weights(folder / name)

    return copy


def through_checkpoint(source, target, folder):
    """It has only the times, as one from 0.2.0 has."""
    layer = tf.train.Checkpoint(times=source.layers[-1].times)
    path = tf.train.Checkpoint(layer=layer).write(str(folder / "checkpoint"))
    tf.train.Checkpoint(layer=target.layers[-1]).read(path).expect_partial()


@pytest.mark.parametrize(
    "copy",
    [
        *map(through_file, ["m.weights.h5", "m.keras", "m.h5"]),
        through_checkpoint,
        lambda source, target, _: target.set_weights(source.get_weights()),
    ],
)
@pytest.mark.parametrize("relative", [False, True])
def test_the_unit_of_the_times_comes_with_the_weights(relative, copy, tmp_path):
    def diffusion(*arguments):
        signals = keras.Input((162, 1))
        y = HeatDiffusion(*arguments)(signals, gdl.layers.FixedSpectrum(basis)(signals))
        return keras.Model(signals, y)

    basis = gdl.surface_spectrum(lump(), 10)
    x, target = basis.vectors[None, :, 1:2], diffusion("zeros", not relative)
    copy(diffusion(keras.initializers.Constant(0.5), relative), target, tmp_path)
    clone = keras.models.clone_model(target)
    clone.set_weights(target.get_weights())
    target.compile(keras.optimizers.SGD(0.0), "mse", run_eagerly=True)
    target.train_on_batch(x, x)
    time = 0.5 * (basis.mass.sum() / (4 * np.pi) if relative else 1)
    for model in (target, clone):
        assert_allclose(model(x), x * np.exp(-time * basis.values[1]), atol=1e-6)


def test_other_channels_are_refused():
    layer, basis = HeatDiffusion(), gdl.spectrum(path(4))
    layer(np.ones((4, 2)), basis)
    with pytest.raises(ValueError, match="with 2 channels"):
        layer(np.ones((4, 1)), basis)
