"""Trains through the GPU's adapter and the emulated kernels, in the CPU's place.

They replace the CPU's kernels for a whole process, so test_emulation.py gives this
file one of its own, and names their library in EMULATED_LIBRARY.
"""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_gdl as gdl
from keras_gdl.ops.spline import gpu, self_check
from keras_gdl.runtime import library, paths
from tests.custom_ops.emulator import counted, counts_in
from tests.support import ramp_feed, ramp_layer

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 5)).astype("float32")
EDGES = rng.integers(30, size=(120, 2))
PSEUDO = rng.random((120, 2)).astype("float32")
SPECS = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in (X, EDGES, PSEUDO)]


@pytest.fixture(scope="module", autouse=True)
def counts():
    path = os.environ["EMULATED_LIBRARY"]
    library.load()
    tf.load_op_library(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "gpus", lambda: ["/device:CPU:0"])
        patch.setattr(gpu, "load", lambda: None)
        yield counts_in(path)


@pytest.fixture(autouse=True)
def full_float32():
    tf.config.experimental.enable_tensor_float_32_execution(False)


def step_of(layers, forward):
    def step(x, edges, pseudo):
        with tf.GradientTape() as tape:
            tape.watch([x, pseudo])
            output = forward(x, edges, pseudo)
        weights = [w.value for layer in layers for w in layer.weights]
        return [output, *tape.gradient(output, [x, pseudo, *weights])]

    return step


def assert_as_portable(step, monkeypatch, tolerance=1e-5):
    """Returns the traced step."""
    inputs = [tf.constant(array) for array in (X, EDGES, PSEUDO)]
    eager, traced = step(*inputs), tf.function(step, input_signature=SPECS)
    results = traced(*inputs)
    with monkeypatch.context() as patch:
        patch.setenv("KERAS_GDL_KERNELS", "portable")
        expected = step(*inputs)
    for *ours, right in zip(eager, results, expected, strict=True):
        right = np.asarray(right, "float64")
        for result in ours:
            error = np.abs(np.asarray(result, "float64") - right).max()
            assert error <= tolerance * np.abs(right).max()
    return lambda: traced(*inputs)


def test_every_product_passes_the_self_check(counts):
    assert gpu.obstacle() is None
    assert counts.multiply_adds == 0
    for dtype in self_check.TYPES:
        before = counts.multiply_adds
        assert gpu.tensor_core_fault(dtype) is None
        assert (counts.multiply_adds > before) == (dtype != "float64")


def test_a_step_of_fit_on_six_layers_waits_once(counts):
    inputs = [keras.Input(spec.shape[1:], dtype=spec.dtype.name) for spec in SPECS]
    x = inputs[0]
    for activation in ["relu", "elu", "tanh"] * 2:
        x = gdl.layers.SplineConv(5, 3, activation=activation)(x, *inputs[1:])
    model = keras.Model(inputs, x)
    model.compile("sgd", "mse", jit_compile=False)
    batches = tf.data.Dataset.from_generator(
        lambda: [((X, EDGES, PSEUDO), X)], output_signature=(tuple(SPECS), SPECS[0])
    ).repeat()
    losses = []

    def fit():
        history = model.fit(batches, steps_per_epoch=1, shuffle=False, verbose=0)
        losses.extend(history.history["loss"])

    assert counted(counts, "waits", fit) == 1
    assert losses[1] < losses[0]


def test_a_plan_for_other_counts_is_not_used(counts, monkeypatch):
    layer = gdl.layers.SplineConv(5, 3, aggregation="max")
    bipartite = gdl.layers.SplineConv(4, 3, aggregation="max", activation="relu")

    def forward(x, edges, pseudo):
        more = tf.concat([layer(x, edges, pseudo), x[:1]], 0)
        return bipartite(x, edges, pseudo, more)

    step = assert_as_portable(step_of([layer, bipartite], forward), monkeypatch)
    # The plan, and then three ops that plan for themselves.
    assert counted(counts, "waits", step) == 4


def test_a_shared_plan_does_not_hide_a_bad_edge():
    layer, feed = ramp_layer(), ramp_feed(edges=[(1, 1)])

    @tf.function(input_signature=SPECS[1:2])
    def forward(edges):
        output = layer(feed["nodes"], edges, feed["pseudo"])
        return layer(output[:1], edges, feed["pseudo"])

    with pytest.raises(tf.errors.InvalidArgumentError, match="Edge 0 has source 1"):
        forward(feed["edges"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Edge 0 has target 2"):
        forward([(0, 2)])


def test_a_fixed_graph_is_planned_once(counts):
    layer = gdl.layers.SplineConv(3, 3)
    forward = tf.function(lambda x: layer(x, EDGES, PSEUDO))
    assert counted(counts, "waits", lambda: forward(X)) == 0


def test_tf32_follows_the_setting_without_a_new_trace(counts):
    layer = gdl.layers.SplineConv(3, 3)
    forward = tf.function(lambda: layer(X, EDGES, PSEUDO))
    for is_allowed in (True, False):
        tf.config.experimental.enable_tensor_float_32_execution(is_allowed)
        assert (counted(counts, "multiply_adds", forward) > 0) == is_allowed


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 4e-3), ("bfloat16", 3e-2)]
)
def test_narrow_types_take_tensor_cores(dtype, tolerance, counts, monkeypatch):
    layer = gdl.layers.SplineConv(7, 3, activation="elu", dtype=f"mixed_{dtype}")
    step = step_of([layer], lambda x, *geometry: layer(tf.cast(x, dtype), *geometry))
    traced = assert_as_portable(step, monkeypatch, tolerance)
    assert counted(counts, "multiply_adds", traced) > 0


def test_depthwise_and_separable_layers_share_the_plan(counts, monkeypatch):
    layers = [
        gdl.layers.SeparableSplineConv(7, 3, activation="elu"),
        gdl.layers.DepthwiseSplineConv(3),
        gdl.layers.SplineConv(2, 3),
    ]

    def forward(x, *geometry):
        for layer in layers:
            x = layer(x, *geometry)
        return x

    step = assert_as_portable(step_of(layers, forward), monkeypatch)
    assert counted(counts, "waits", step) == 1
