import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from tests.ops.spline.problems import random_problem
from tests.support import exported, ramp_feed, ramp_model


@pytest.fixture(scope="module", params=["sum", "mean", "max"])
def ramp(request, tmp_path_factory):
    model = ramp_model(aggregation=request.param)
    return request.param, exported(model, tmp_path_factory.mktemp("ramp"), threads=8)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [("SplineConv", seed) for seed in range(12)]
    + [("SeparableSplineConv", seed) for seed in range(3)]
    + [("DepthwiseSplineConv", seed) for seed in range(3, 7)],
)
def test_random_layers_agree_with_keras_on_graphs_of_any_size(kind, seed, tmp_path):
    problem = random_problem(seed)
    signals, (_, channels, filters) = (
        problem["nodes"].shape[:-2],
        problem["kernel"].shape,
    )
    dimensions, free = problem["pseudo"].shape[1], (None,) * len(signals)
    roots = int(channels) if kind == "DepthwiseSplineConv" else 2
    inputs = {
        "nodes": keras.Input((*free, channels), name="nodes"),
        "edges": keras.Input((2,), dtype="int64", name="edges"),
        "pseudo": keras.Input((dimensions,), name="pseudo"),
        "targets": keras.Input((*free, roots), name="targets"),
    }
    options = {
        k: problem[k] for k in ("kernel_size", "degree", "closed", "aggregation")
    }
    if kind != "DepthwiseSplineConv":
        options["filters"] = int(filters)
    layer = getattr(gdl.layers, kind)(**options, kernel_initializer="normal")
    model = keras.Model(inputs, layer(**inputs))
    onnx_model, rng = exported(model, tmp_path), np.random.default_rng(seed)
    for sources, targets, count in [
        (0, 0, 0),
        (3, 2, 0),
        (1, 1, 1),
        (50, 400, 300),
        (9, 5, 5000),
    ]:
        feed = {
            "nodes": rng.normal(size=(*signals, sources, channels)).astype("float32"),
            "edges": rng.integers((sources or 1, targets or 1), size=(count, 2)),
            "pseudo": rng.uniform(-0.2, 1.2, (count, dimensions)).astype("float32"),
            "targets": rng.normal(size=(*signals, targets, roots)).astype("float32"),
        }
        assert_allclose(
            onnx_model(feed), model(feed), rtol=1e-4, atol=1e-4, strict=True
        )


@pytest.mark.parametrize("channels", [5, 6, 7])
def test_wide_inputs_agree_on_both_sides_of_the_switch_of_form(channels, tmp_path):
    feed = ramp_feed(edges=[(0, 1), (2, 1), (1, 0)])
    feed["nodes"] = np.random.default_rng(0).normal(size=(4, channels)).astype("f")
    inputs = {
        name: keras.Input(array.shape[1:], dtype=array.dtype.name, name=name)
        for name, array in feed.items()
    }
    model = keras.Model(inputs, gdl.layers.SplineConv(2, 3)(**inputs))
    assert_allclose(exported(model, tmp_path)(feed), model(feed), atol=1e-5)


def test_copies_of_one_edge_add_up_on_many_threads(ramp):
    aggregation, model = ramp
    feed = ramp_feed(edges=[(0, 1)] * 100_000, u=0)
    for _ in range(20):
        assert model(feed).tolist() == [[0], [1e6 if aggregation == "sum" else 10]]


@pytest.mark.parametrize("leaves", [20_000, 50_000])
def test_a_hub_costs_no_more_than_its_edges(ramp, leaves):
    aggregation, model = ramp
    star = np.stack([np.arange(1, leaves + 1), np.zeros(leaves, int)], 1)
    output = model(ramp_feed(np.ones(leaves + 1), star, 0))
    assert (
        output[0] == (10 * leaves if aggregation == "sum" else 10)
        and not output[1:].any()
    )


def test_negative_values_and_isolated_nodes(ramp):
    assert ramp[1](ramp_feed([-1, 2, 3])).ravel().tolist() == [0, -15, 0]


def test_values_that_are_not_finite_stay_where_they_belong(ramp):
    feed = ramp_feed([np.inf, 1, 1, 1], [(1, 1)] * 3 + [(1, 2), (1, 3)])
    for place in range(3):
        feed["pseudo"][:, 0] = [0, 0, 0, np.inf, -1e30]
        feed["pseudo"][place] = np.nan
        assert_array_equal(ramp[1](feed).ravel(), [0, np.nan, 30, 10])


@pytest.mark.parametrize("edge", [(0, 2), (2, 0), (-1, 0), (0, -1), (0, 2**32)])
def test_a_bad_edge_is_an_error(ramp, edge):
    with pytest.raises(Exception, match=r"invalid_input_(Edge_has|edges_must_fit)"):
        ramp[1](ramp_feed(edges=[edge]))


def test_pseudo_of_another_length_is_an_error(ramp):
    with pytest.raises(Exception, match="invalid_input_pseudo_must_have_one_row"):
        ramp[1]({**ramp_feed(), "pseudo": np.zeros((2, 1), "float32")})
