import keras
import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.interpolate import make_interp_spline

import keras_gdl as gdl
from keras_gdl.layers import SpectralConv
from tests.graphs import dense_laplacian, path, ring, tangle, with_kernel


def filtered(x, basis, kernel, kernel_size=None, **options):
    layer = SpectralConv(kernel.shape[-1], kernel_size, dtype="float64", **options)
    return with_kernel(layer, kernel, x, basis)(x, basis).numpy()


def multipliers(values, kernel, **options):
    """Read off with the identity as the basis."""
    basis = {"values": np.array(values, float), "vectors": np.eye(len(values))}
    kernel = np.reshape(kernel, (-1, 1, 1))
    x = np.ones((len(values), 1))
    return filtered(x, basis, kernel, len(kernel), **options).ravel()


@pytest.mark.parametrize("count", [15, 16])
def test_on_a_ring_it_is_a_circular_convolution(count):
    rng = np.random.default_rng(count)
    x, taps = rng.normal(size=(4, count, 2)), rng.normal(size=(count, 2, 3))
    responses = np.fft.fft(taps + np.roll(taps[::-1], 1, axis=0), axis=0)
    products = np.einsum("bnc,nco->bno", np.fft.fft(x, axis=1), responses)
    # The modes have the frequencies 0, 1, 1, 2, 2 and so on.
    kernel = responses.real[(np.arange(count) + 1) // 2]
    actual = filtered(x, gdl.spectrum(ring(count)), kernel)
    assert_allclose(actual, np.fft.ifft(products, axis=1).real, atol=1e-10)


@pytest.mark.parametrize("normalization", [None, "symmetric"])
def test_exponential_multipliers_give_the_heat_kernel(normalization):
    graph = tangle(np.random.default_rng(0), 20, 25)
    basis = gdl.spectrum(graph, normalization=normalization)
    actual = filtered(
        np.eye(20)[..., None], basis, np.exp(-basis.values)[:, None, None]
    )
    expected = scipy.linalg.expm(-dense_laplacian(graph, normalization))
    assert_allclose(actual[..., 0], expected, atol=1e-12)


@pytest.mark.parametrize("over", ["index", "eigenvalue"])
@pytest.mark.parametrize("size", [2, 3, 4, 9])
def test_smooth_multipliers_interpolate_the_kernel(over, size):
    rng = np.random.default_rng(size)
    values, vectors = basis = gdl.spectrum(
        path(30, rng.random(29)), 20, which="highest"
    )
    x, kernel = rng.normal(size=(30, 3)), rng.normal(size=(size, 3, 2))
    places = values if over == "eigenvalue" else np.arange(20)
    knots = np.linspace(places[0], places[-1], size)
    g = make_interp_spline(knots, kernel, min(size - 1, 3))(places)
    expected = np.einsum("nd,dco,md,mc->no", vectors, g, vectors, x)
    assert_allclose(filtered(x, basis, kernel, size, over=over), expected, atol=1e-10)


def test_a_spline_of_one_point_or_on_one_mode():
    assert_allclose(multipliers([0, 1, 5], [7]), [7, 7, 7])
    assert_allclose(multipliers([3], [7, 8, 9]), [7])


@pytest.mark.parametrize("values", [[0, 0], [2, 2 + 1e-7]])
def test_a_basis_of_one_eigenspace_gets_one_multiplier(values):
    assert_allclose(multipliers(values, [7, 9], over="eigenvalue"), [7, 7], rtol=1e-5)


def test_a_fixed_range_gives_one_function_on_every_graph():
    options = {"over": "eigenvalue", "eigenvalue_range": (1, 5)}
    assert_allclose(multipliers([2, 3], [10, 50], **options), [20, 30])
    assert_allclose(multipliers([0, 3, 9], [10, 50], **options), [10, 30, 50])
    assert np.isnan(multipliers([np.nan], [10, 20, 30, 50, 0], **options))


def test_only_a_spline_over_eigenvalues_ignores_a_rotated_eigenspace():
    rng = np.random.default_rng(0)
    values, vectors = basis = gdl.spectrum(ring(9))
    rotated = vectors.copy()
    rotated[:, 3:5] = vectors[:, 3:5] @ [[0.6, -0.8], [0.8, 0.6]]
    x, kernel = rng.normal(size=(9, 2)), rng.normal(size=(5, 2, 2))

    def change(over):
        bases = basis, gdl.Spectrum(values, rotated)
        return np.ptp([filtered(x, b, kernel, 5, over=over) for b in bases], 0).max()

    assert change("eigenvalue") < 1e-12 and change("index") > 0.01


@pytest.mark.parametrize("kernel_size", [None, 4])
def test_gradients_match_finite_differences(kernel_size):
    rng, basis = np.random.default_rng(0), gdl.spectrum(path(6), 5)
    x, upstream = tf.constant(rng.normal(size=(2, 6, 2))), rng.normal(size=(2, 6, 3))
    layer = SpectralConv(3, kernel_size, dtype="float64", use_bias=False)
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(layer(x, basis) * upstream)
    to_x, to_kernel = tape.gradient(loss, [x, layer.kernel])
    # The output is linear in both, so a difference over any step is exact.
    x_step, kernel_step = rng.normal(size=x.shape), rng.normal(size=to_kernel.shape)
    assert_allclose(np.sum(to_x * x_step), np.sum(layer(x_step, basis) * upstream))
    moved = filtered(x, basis, kernel_step, kernel_size)
    assert_allclose(np.sum(to_kernel * kernel_step), np.sum(moved * upstream))


def test_no_square_filter_is_formed():
    # One would take 360 GB.
    basis = gdl.Spectrum(np.zeros(1), np.full((300_000, 1), 300_000**-0.5))
    output = filtered(np.ones((300_000, 1)), basis, np.full((1, 1, 1), 3.0))
    assert_allclose(output, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel_size": 0}, "from 1 to 1024"),
        ({"over": "value"}, "`over` must be one of"),
        ({"over": "eigenvalue"}, "needs a `kernel_size`"),
        ({"eigenvalue_range": (0, 2)}, 'needs over="eigenvalue"'),
        (
            {"kernel_size": 4, "over": "eigenvalue", "eigenvalue_range": (2, 2)},
            "ascending order",
        ),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        SpectralConv(1, **arguments)


def test_inputs_that_do_not_fit_are_refused():
    layer, x, basis = SpectralConv(1), np.ones((4, 2)), gdl.spectrum(path(4), 3)
    layer(x, basis)
    for inputs, message in [
        ((np.ones((5, 2)), basis), "graph has 4 nodes, but `nodes` has 5"),
        ((np.ones((4, 3)), basis), "with 2 channels"),
        ((x, gdl.spectrum(path(4), 2)), "`kernel` must have one row for each mode"),
        ((x, basis._replace(values=np.ones(2))), "`values` must have one row"),
        ((x, basis.vectors), "`basis` must be a dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer(*inputs)
    signature = [tf.TensorSpec([None, 2])]
    traced = tf.function(lambda x: layer(x, basis), input_signature=signature)
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(tf.ones((5, 2)))


def test_free_multipliers_need_a_known_number_of_modes():
    basis = {"values": keras.Input(()), "vectors": keras.Input((None,))}
    with pytest.raises(ValueError, match="known number of modes"):
        SpectralConv(1)(keras.Input((2,)), basis)
