import functools
import runpy
import sys

import pytest
import tensorflow as tf

import keras_gdl as gdl
from keras_gdl.ops.spectral import heat, multipliers
from tests.support import ROOT


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), None, "__main__")

    return run_example


@pytest.fixture(params=["whole", "each node alone"])
def check_accuracy(request, monkeypatch):
    """Runs a test of learning twice: it must pass, and fail without the convolutions.

    In the second run they keep their weights, but no node hears of another.
    """
    if request.param == "whole":

        def check(accuracy, least=0.9):
            assert accuracy > least

        return check

    convolve = gdl.layers.SplineConv.call

    @functools.wraps(convolve)
    def without_edges(self, nodes, edges, pseudo, targets=None):
        return convolve(self, nodes, edges[:0], pseudo[:0], targets)

    def without_basis(nodes, vectors, factors, *_):
        return tf.tensordot(nodes, tf.reduce_mean(factors, 0), 1)

    monkeypatch.setattr(gdl.layers.SplineConv, "call", without_edges)
    monkeypatch.setattr(multipliers, "convolve", without_basis)
    monkeypatch.setattr(heat, "diffuse", lambda nodes, _, times: nodes + 0 * times)

    def check(accuracy, least=0.9):
        assert accuracy < least - 0.2

    return check
