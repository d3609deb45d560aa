"""What lies past a limit of the manual is refused before a weight is made."""

import keras
import numpy as np
import pytest

import keras_gdl as gdl
from keras_gdl import layers
from tests.graphs import path
from tests.support import ROOT

TOO_MANY = 2**24 + 1


def spline(*arguments, channels=1, dimensions=1, targets=None, **options):
    layer = layers.SplineConv(*arguments, **options)
    layer.build((None, channels), (None, dimensions), targets and (None, targets))


def spectral(filters, channels=1, kernel_size=2):
    basis = {"values": (2,), "vectors": (None, 2)}
    layers.SpectralConv(filters, kernel_size).build((None, channels), basis)


def chebyshev(filters, channels=1):
    layers.ChebyshevConv(filters, 2).build((None, channels))


def local(filters, channels=1):
    layers.LocallyConnected(filters, path(2)).build((2, channels))


@pytest.fixture
def no_weights(monkeypatch):
    def add_weight(self, name, shape, **_):
        pytest.fail(f"`{name}` was made, with shape {shape}.")

    monkeypatch.setattr(keras.Layer, "add_weight", add_weight)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: spline(TOO_MANY, 2), "`filters` .* to 16777216"),
        (lambda: spectral(TOO_MANY), "`filters` .* to 16777216"),
        (lambda: chebyshev(TOO_MANY), "`filters` .* to 16777216"),
        (lambda: local(TOO_MANY), "`filters` .* to 16777216"),
        (lambda: spline(1, 2, channels=TOO_MANY), "`nodes` .* 16,777,216 channels"),
        (lambda: spline(1, 2, targets=TOO_MANY), "`targets` .* 16,777,216 channels"),
        (lambda: spectral(1, TOO_MANY), "16,777,216 channels"),
        (lambda: chebyshev(1, TOO_MANY), "16,777,216 channels"),
        (lambda: local(1, TOO_MANY), "16,777,216 channels"),
        (lambda: spline(1, TOO_MANY), "16,777,216 control points"),
        (lambda: spline(1, 257, dimensions=3), "16,777,216 control points"),
        (lambda: spline(1, 2, dimensions=6), "1 to 5 dimensions"),
        (lambda: spline(1, 9, degree=8), "`degree` .* from 1 to 7"),
        (lambda: spectral(1, kernel_size=1025), "`kernel_size` .* from 1 to 1024"),
        (lambda: layers.LaplacianSpectrum(4097), "`modes` .* from 1 to 4096"),
        (lambda: layers.ToDense(2**31), "`size` .* from 1 to 2147483647"),
    ],
)
def test_a_size_past_its_limit_is_refused_first(no_weights, make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_manual_gives_the_cost_of_the_largest_spline():
    pseudo = np.full((1, 5), 0.3, "float32")
    values, points = (x.numpy() for x in gdl.ops.spline_basis(pseudo, 8, degree=7))
    limits = (ROOT / "docs" / "limits.md").read_text("utf-8").split("## Limits")[1]
    assert f"{np.count_nonzero(values):,} for degree 7 in 5 dimensions" in limits
    assert f"{(values.nbytes + points.nbytes) // 1024} KiB for each edge" in limits
