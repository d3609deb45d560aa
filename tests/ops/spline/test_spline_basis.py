import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import keras_gdl as gdl
from tests.ops.spline import reference


def dense(pseudo, kernel_size, degree, closed):
    values, indices = gdl.ops.spline_basis(pseudo, kernel_size, degree, closed)
    matrix = np.zeros((len(pseudo), np.prod(kernel_size)))
    np.add.at(matrix, (np.arange(len(pseudo))[:, None], indices), values)
    return matrix


@pytest.mark.parametrize("degree", range(1, 8))
def test_the_basis_and_both_paths_match_scipy(degree, kernels):
    size, u = degree + 4, np.linspace(0, 1, 41)
    knots = np.arange(-degree, size + 1.0)
    expected = BSpline.design_matrix(u * (size - degree), knots, degree).toarray()
    assert_allclose(dense(u, size, degree, False), expected, atol=1e-12)
    loops = np.arange(len(u)).repeat(2).reshape(-1, 2)
    identity = np.eye(size)[:, None]
    output = gdl.ops.spline_conv(np.ones((len(u), 1)), loops, u, identity, size, degree)
    assert_allclose(output, expected, atol=1e-12)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_implementation_finds_the_same_cell_around_a_knot(kernels, closed, dtype):
    """At degree 1, the kernel `p²` has the slope `2 p + 1` in cell `p`."""
    size, cells = 8 - closed, 7
    knots = (np.arange(cells + 1) / cells).astype(dtype)
    u = np.concatenate([np.nextafter(knots[1:], 0), knots, np.nextafter(knots[:-1], 1)])
    expected = np.floor((u % 1 if closed else u) * dtype(cells)).clip(max=cells - 1)
    kernel = np.arange(size, dtype=dtype) ** 2
    slopes = (np.roll(kernel, -1) - kernel)[expected.astype(int)] * cells
    pseudo, loops = tf.constant(u), np.arange(len(u)).repeat(2).reshape(-1, 2)
    with tf.GradientTape() as tape:
        tape.watch(pseudo)
        arguments = np.ones((len(u), 1), dtype), loops, pseudo, kernel[:, None, None]
        output = gdl.ops.spline_conv(*arguments, size, closed=closed)
    assert_allclose(tape.gradient(output, pseudo), slopes, rtol=1e-5)


def test_axis_zero_varies_fastest():
    options = ([3, 4, 2], 2, [False, False, True])
    pseudo = np.random.default_rng(0).choice([0, 0.3, 0.8, 1], (40, 3))
    expected = [reference.dense_basis(u, *options) for u in pseudo]
    assert_allclose(dense(pseudo, *options), expected, atol=1e-12)


def test_control_points_start_at_the_floor():
    values, indices = gdl.ops.spline_basis([0, 0.5, 1], 5, degree=2)
    assert indices.numpy().ravel()[:8].tolist() == [0, 1, 2, 1, 2, 3, 3, 4]
    assert values[2].numpy().tolist() == [0.5, 0.5, 0]
    _, indices = gdl.ops.spline_basis([0, 0.5, 1], 5, degree=2, closed=True)
    assert indices.numpy().tolist() == [[0, 1, 2], [2, 3, 4], [0, 1, 2]]


@pytest.mark.parametrize("closed", [False, True])
def test_nan_is_never_an_index(closed):
    values, indices = gdl.ops.spline_basis([np.nan], 4, 2, closed)
    assert np.isnan(values).all() and set(indices.numpy().ravel()) <= {0, 1, 2, 3}


def test_a_basis_too_large_is_refused():
    with pytest.raises(ValueError, match="at most 2,147,483,647 values"):
        gdl.ops.spline_basis(np.zeros((70_000, 5)), 8, degree=7)
