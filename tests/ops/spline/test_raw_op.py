"""The custom op trusts nothing, as a saved graph can call it with anything."""

import numpy as np
import pytest
import tensorflow as tf

from keras_gdl.runtime import library

SHARED = {
    "nodes": np.ones((1, 2, 1), "float32"),
    "edges": np.array([[0, 1]]),
    "pseudo": np.ones((1, 1), "float32"),
    "kernel": np.ones((3, 1, 1), "float32"),
    "root_kernel": np.ones((1, 1), "float32"),
    "bias": np.ones(1, "float32"),
    "pointwise_kernel": np.zeros(0, "float32"),
    "plan": np.zeros(0, "uint8"),
    "plan_label": np.zeros(0, "uint8"),
    "activation": "relu",
    "kernel_size": [3],
    "degree": 1,
    "closed": [False],
    "aggregation": "max",
}
FORWARD = {**SHARED, "num_targets": 2}
BACKWARD = {
    **SHARED,
    "upstream": np.ones((1, 2, 1), "float32"),
    "winners": np.zeros((1, 2, 1), "int32"),
    "output": np.ones((1, 2, 1), "float32"),
    "aggregated": np.ones((1, 2, 1), "float32"),
    **dict.fromkeys(["for_nodes", "for_pseudo", "for_kernel"], True),
    **dict.fromkeys(["for_root_kernel", "for_bias", "for_pointwise_kernel"], True),
}
DEPTHWISE = {"kernel": np.ones((3, 1), "float32")}
SEPARABLE = {**DEPTHWISE, "pointwise_kernel": np.ones((1, 1), "float32")}
FAULTS = [
    ({"nodes": np.ones((2, 1), "float32")}, "`nodes`"),
    ({"edges": np.array([0, 1])}, "`edges`"),
    ({"edges": np.array([[0, 1, 1]])}, "`edges`"),
    ({"edges": np.array([[0, 9]])}, "Edge 0 has target 9"),
    ({"pseudo": np.ones((2, 1), "float32")}, "`pseudo`"),
    ({"pseudo": np.ones((1, 2), "float32")}, "`pseudo`"),
    ({"kernel": np.ones((2, 1, 1), "float32")}, "`kernel`"),
    ({"kernel": np.ones((3, 2, 1), "float32")}, "`kernel`"),
    ({"root_kernel": np.ones((2, 1), "float32")}, "`root_kernel`"),
    ({"nodes": np.ones((1, 3, 1), "float32")}, "`roots`"),
    ({"bias": np.ones(2, "float32")}, "`bias`"),
    (DEPTHWISE, "`root_kernel`"),
    ({"kernel": np.ones((3, 2), "float32")}, "`kernel`"),
    ({"pointwise_kernel": np.ones((1, 1), "float32")}, "`kernel`"),
    (
        {**SEPARABLE, "pointwise_kernel": np.ones((2, 1), "float32")},
        "`pointwise_kernel`",
    ),
    ({"kernel_size": [1]}, "above `degree`"),
    ({"kernel_size": [0], "closed": [True]}, "positive"),
    ({"kernel_size": [3] * 6, "closed": [True] * 6}, "1 to 5 axes"),
    ({"kernel_size": [2**16] * 4, "closed": [True] * 4}, "at most"),
    ({"closed": [True, True]}, "one value per axis"),
    ({"degree": 0}, "`degree`"),
    ({"degree": 8}, "`degree`"),
]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *FAULTS,
        ({"num_targets": -1}, "number of targets"),
        ({"num_targets": 2**40}, "number of targets"),
        ({"num_targets": [2, 2]}, "`num_targets`"),
    ],
)
def test_the_forward_op_checks_its_inputs(change, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        library.load().keras_gdl_spline_conv(**{**FORWARD, **change})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *FAULTS,
        ({"upstream": np.ones((2, 2, 1), "float32")}, "`upstream`"),
        ({"upstream": np.ones((2,), "float32")}, "`upstream`"),
        ({"winners": np.zeros((0,), "int32")}, "`winners`"),
        ({"output": np.zeros((0,), "float32")}, "`output`"),
        ({**SEPARABLE, "aggregated": np.zeros((0,), "float32")}, "`aggregated`"),
    ],
)
def test_the_backward_op_checks_its_inputs(change, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        library.load().keras_gdl_spline_conv_grad(**{**BACKWARD, **change})


def test_winners_are_never_used_as_indices():
    arguments = {**BACKWARD, "winners": np.full((1, 2, 1), 2**31 - 1, "int32")}
    gradients = library.load().keras_gdl_spline_conv_grad(**arguments)
    assert not np.any(gradients.kernel_gradient)
    assert not np.any(gradients.pseudo_gradient)


def test_bytes_that_are_no_plan_for_this_problem_are_ignored():
    ops = library.load()
    names = ("edges", "pseudo", "kernel_size", "degree", "closed", "aggregation")
    shared = {name: SHARED[name] for name in names}
    options = {"num_targets": 2, "backward": False, "remember": False}
    options |= {"earlier": [], "channels": 1, "filters": 1, "depthwise": False}
    right = ops.keras_gdl_spline_plan(**shared, num_sources=2, **options)
    other = {**shared, "edges": np.array([[4000, 1]]), "num_sources": 4001}
    for plan in [
        right,
        right[:-64],
        ops.keras_gdl_spline_plan(**other, **options),
        np.random.default_rng(0).integers(256, size=right.shape, dtype="uint8"),
    ]:
        output, *_ = ops.keras_gdl_spline_conv(**{**FORWARD, "plan": plan})
        assert output.numpy().ravel().tolist() == [2, 3]
