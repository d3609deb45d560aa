"""Layers on one geometry share a plan, and never one that isn't theirs."""

import numpy as np
import pytest
import tensorflow as tf

import keras_gdl as gdl
from keras_gdl.runtime import library

NODES = 40
rng = np.random.default_rng(0)
X = rng.normal(size=(NODES, 3)).astype("float32")
EDGES = rng.integers(NODES, size=(200, 2))
PSEUDO = rng.random((200, 2)).astype("float32")
SPECS = [
    tf.TensorSpec([None, 3]),
    tf.TensorSpec([None, 2], tf.int32),
    tf.TensorSpec([None, 2], tf.float64),
]


def built(**options):
    layer = gdl.layers.SplineConv(**{"filters": 3, "kernel_size": 3, **options})
    layer(X, EDGES, PSEUDO)
    return layer


def plans_in(function):
    ops = function.get_concrete_function().graph.get_operations()
    return [op for op in ops if op.type == "KerasGdlSplinePlan"]


def count_plans(layers, forward):
    """Of a traced training step, which must give what an eager one gives."""

    def step(x, edges, pseudo):
        with tf.GradientTape() as tape:
            tape.watch(x)
            output = forward(x, edges, pseudo)
        weights = [w.value for layer in layers for w in layer.weights]
        return [output, *tape.gradient(output, [x, *weights])]

    traced = tf.function(step, input_signature=SPECS)
    inputs = [
        tf.constant(array, spec.dtype)
        for array, spec in zip((X, EDGES, PSEUDO), SPECS, strict=True)
    ]
    for result, expected in zip(traced(*inputs), step(*inputs), strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-5)
    return len(plans_in(traced))


@pytest.mark.parametrize(
    ("options", "plans"),
    [
        ([{}, {"activation": "elu"}, {"activation": "tanh"}], 2),
        ([{"aggregation": "max"}] * 3, 1),
        # A layer that shares with no other plans its own backward pass.
        ([{}, {"kernel_size": 4}, {}], 3),
        ([{}, {"aggregation": "sum"}, {"closed": True}, {"degree": 2}], 4),
        ([{}, {"aggregation": "sum"}, {"closed": True}, {"degree": 2}] * 2, 8),
    ],
)
def test_a_step_plans_once_for_each_spline_and_direction(options, plans):
    layers = [built(**option) for option in options]

    def forward(x, edges, pseudo):
        for layer in layers:
            x = layer(x, edges, pseudo)
        return x

    assert count_plans(layers, forward) == plans


def test_layers_of_other_widths_share_a_plan_where_they_take_the_same_route():
    kinds = gdl.layers
    layers = [kinds.SplineConv(filters, 3) for filters in (5, 80, 90, 4)]
    layers += [kinds.SeparableSplineConv(70, 3), kinds.DepthwiseSplineConv(3)]

    @tf.function
    def plans(x, edges, pseudo):
        for layer in layers:
            x = layer(x, edges, pseudo)
        ops = x.graph.get_operations()
        return [op.inputs[7] for op in ops if op.type == "KerasGdlSplineConv"]

    made = [np.from_dlpack(plan).ctypes.data for plan in plans(X, EDGES, PSEUDO)]
    assert [made.index(address) for address in made] == [0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    "change",
    [
        lambda edges, pseudo: (edges[:, ::-1], pseudo),
        lambda edges, pseudo: (edges, 1 - pseudo),
        lambda edges, pseudo: (edges, tf.cast(pseudo, tf.bfloat16)),
    ],
)
def test_another_geometry_gets_another_plan(change):
    layer = built()

    def forward(x, edges, pseudo):
        for geometry in [(edges, pseudo), change(edges, pseudo)] * 2:
            x = layer(x, *geometry)
        return x

    assert count_plans([layer], forward) == 4


def test_the_same_edges_may_join_other_numbers_of_nodes():
    layer = built()

    def forward(x, edges, pseudo):
        more = tf.concat([layer(x, edges, pseudo), x], 0)
        return layer(more, edges, pseudo)

    assert count_plans([layer], forward) == 2


def test_a_branch_and_a_loop_plan_for_themselves():
    layer = built(activation="relu")

    def forward(x, edges, pseudo):
        x = tf.cond(tf.size(x) > 0, lambda: layer(x, edges, pseudo), lambda: x)
        [x] = tf.while_loop(
            lambda _: True,
            lambda x: [layer(x, edges, pseudo)],
            [x],
            [tf.TensorShape([None, 3])],
            maximum_iterations=2,
        )
        return layer(x, edges, pseudo)

    assert count_plans([layer], forward) == 1


def test_a_fixed_graph_is_remembered_and_follows_learned_coordinates():
    graph = gdl.layers.FixedGraph(gdl.Graph(EDGES, num_nodes=NODES))
    layer, pseudo = built(), tf.Variable(PSEUDO)

    @tf.function(input_signature=[])
    def forward():
        return layer(X, graph(X)["edges"], pseudo)

    [plan] = plans_in(forward)
    assert plan.get_attr("remember")
    for _ in range(2):
        for _ in range(2):
            np.testing.assert_allclose(forward(), layer(X, EDGES, pseudo), atol=1e-6)
        pseudo.assign(1 - pseudo)


def test_a_buffer_that_is_filled_anew_gets_a_new_plan():
    memory = np.empty(PSEUDO.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    buffer = (
        memory[start : start + PSEUDO.nbytes].view(PSEUDO.dtype).reshape(PSEUDO.shape)
    )
    layer = built()

    @tf.function(input_signature=[])
    def forward():
        pseudo = tf.numpy_function(lambda: buffer, [], PSEUDO.dtype)
        return layer(X, tf.constant(EDGES), tf.ensure_shape(pseudo, PSEUDO.shape))

    for values in (PSEUDO, 1 - PSEUDO, PSEUDO / 2):
        buffer[:] = values
        np.testing.assert_allclose(forward(), layer(X, EDGES, values), atol=1e-6)


@pytest.mark.parametrize("remember", [False, True])
def test_a_remembered_plan_is_the_same_memory(remember):
    @tf.function
    def plan(edges, pseudo):
        return library.load().keras_gdl_spline_plan(
            *(edges, pseudo, NODES, NODES, [], 3, 3, False),
            *([3, 3], 1, [False] * 2, "sum", False),
            remember=remember,
        )

    first, second = (np.from_dlpack(plan(EDGES, PSEUDO.copy())) for _ in range(2))
    assert np.shares_memory(first, second) == remember
