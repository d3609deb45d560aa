import sys

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from tests.ops.spline.reference import dense_basis
from tests.support import ramp_layer


def built(*kernel_size):
    layer = gdl.layers.SplineConv(3, kernel_size)
    layer.build((None, 2), (None, len(kernel_size)))
    return layer


def test_one_axis_gives_curves():
    [curve] = gdl.plot.kernel(ramp_layer()).axes[0].lines
    assert_allclose(curve.get_ydata(), 10 + 20 * curve.get_xdata())


@pytest.mark.parametrize("sizes", [(3, 4), (3, 4, 5), (3, 4, 5, 2)])
def test_images_have_axis_0_across_and_axis_1_up(sizes):
    layer = built(*sizes)
    figure = gdl.plot.kernel(layer, channel=1, filters=[2, 0])
    figure.canvas.draw()
    *panels, _ = figure.axes
    assert len(panels) == (2 if len(sizes) == 2 else 6)
    assert panels[1].get_title() == "filter 0"
    [image] = panels[-2].images
    u = (0.25, 1, 0.75, 0.5)[: len(sizes)]
    basis = dense_basis(u, sizes, 1, [False] * len(sizes))
    assert image.origin == "lower" and sum(image.get_clim()) == 0
    assert_allclose(image.get_array()[-1, 24], basis @ layer.kernel.numpy()[:, 1, 2])


@pytest.mark.parametrize("sizes", [(5,), (5, 3), (5, 3, 2), (5, 3, 2, 2)])
def test_usage_crosses_out_what_never_trains(sizes):
    figure = gdl.plot.usage(built(*sizes), [(0.375, 1, 1, 0.5)[: len(sizes)]])
    figure.canvas.draw()
    axes, expected = figure.axes[-2], np.zeros((1 if len(sizes) == 1 else 3, 5))
    expected[-1, 1:3] = 0.5
    assert_array_equal(axes.images[0].get_array().filled(0), expected)
    crosses = axes.collections[0].get_offsets()
    assert_array_equal(crosses, np.argwhere(expected == 0)[:, ::-1])
    unused = np.prod(sizes) - (4 if len(sizes) == 4 else 2)
    assert figure.get_suptitle().startswith(f"{unused} of {np.prod(sizes)} ")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gdl.plot.kernel(keras.layers.Dense(1)), "must be a SplineConv"),
        (lambda: gdl.plot.usage(gdl.layers.SplineConv(1, 3), [0]), "no kernel yet"),
        (lambda: gdl.plot.kernel(built(3), channel=2), "`channel`.*from 0 to 1"),
        (lambda: gdl.plot.kernel(built(3), filters=[3]), "`filters`.*from 0 to 2"),
        (lambda: gdl.plot.kernel(built(3), filters=2), "`filters` must list"),
        (lambda: gdl.plot.usage(built(2, 2, 300), [[0, 0, 0]]), "1 to 256 panels"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="`plot` extra"):
        gdl.plot.kernel(ramp_layer())
