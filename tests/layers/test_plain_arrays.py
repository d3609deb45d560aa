import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl import layers

CLOUD = np.random.default_rng(0).random((100, 3), "float32")


def convolved(points, ids=None):
    edges = layers.NearestEdges(4)(points, ids)
    pseudo = layers.Cartesian(1.0)(points, edges)
    return layers.SplineConv(1, 2)(keras.ops.ones_like(points), edges, pseudo)


@pytest.mark.parametrize(
    "options", [{}, {"run_eagerly": True}, {"steps_per_execution": 9}]
)
def test_a_cloud_is_never_cut_into_pieces(options):
    points = keras.Input((3,))
    model = keras.Model(points, convolved(2 * points))
    model.compile("sgd", "mse", **options)
    # The second time, the steps have been traced.
    for _ in range(2):
        for method in ("fit", "evaluate", "predict"):
            before, arrays = model.get_weights(), [CLOUD, CLOUD[:, :1]]
            with pytest.raises(ValueError, match=f"`{method}` would cut.*4 pieces"):
                getattr(model, method)(*arrays[: 1 + (method != "predict")], verbose=0)
            keras.tree.map_structure(assert_allclose, model.get_weights(), before)
        model.train_on_batch(CLOUD, CLOUD[:, :1])
        whole = model.predict(CLOUD, batch_size=100, verbose=0)
        assert_allclose(whole, model.predict_on_batch(CLOUD))
    with pytest.raises(ValueError, match="`predict` would round these arrays"):
        model.predict(CLOUD + np.float64(5e6), batch_size=100, verbose=0)


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize("graph", ["edges", "basis", "search"])
def test_nodes_are_not_shuffled_against_a_constant_graph(graph, run_eagerly):
    x, cloud = keras.Input((3,)), gdl.Graph.from_points(CLOUD, 4, symmetric=True)
    if graph == "edges":
        y = layers.ChebyshevConv(1, 2)(x, layers.FixedGraph(cloud)(x)["edges"])
    elif graph == "basis":
        y = layers.SpectralConv(1)(x, layers.FixedSpectrum(gdl.spectrum(cloud, 4))(x))
    else:
        y = convolved(x)
    model, arrays = keras.Model(x, y), (CLOUD, CLOUD[:, :1])
    model.compile(keras.optimizers.SGD(0.0), "mse", run_eagerly=run_eagerly)
    options = {"batch_size": 100, "verbose": 0}
    if graph != "search":
        with pytest.raises(ValueError, match=r"would shuffle.*shuffle=False"):
            model.fit(*arrays, **options)
    run = model.fit(*arrays, shuffle=graph == "search", **options)
    expected = np.mean(np.square(model(CLOUD) - arrays[1]))
    assert_allclose(run.history["loss"], expected, rtol=1e-5)


def test_arrays_of_whole_clouds_and_signals_on_a_fixed_graph_are_cut():
    flat = keras.Input((30,))
    points = keras.ops.reshape(flat, (-1, 3))
    ids = keras.ops.cumsum(keras.ops.ones_like(points[:, 0], "int64")) - 1
    clouds = keras.ops.reshape(convolved(points, ids // 10), (-1, 10))
    graph = layers.FixedGraph(gdl.Graph.from_grid((2, 2)))(flat)
    pseudo = layers.Cartesian()(graph["positions"], graph["edges"])
    signals = keras.ops.reshape(flat[:, :4], (-1, 4, 1))
    model = keras.Model(
        flat, [clouds, layers.SplineConv(1, 2)(signals, graph["edges"], pseudo)]
    )
    x = CLOUD.reshape(10, 30)
    for found, whole in zip(
        model.predict(x, batch_size=4, verbose=0), model(x), strict=True
    ):
        assert_allclose(found, whole, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Model doesn't support `jit_compile=True`")
def test_wrong_sizes_give_no_plausible_numbers_under_xla():
    batch = {"x": np.ones((6, 1), "float32"), "sizes": np.array([4, 9])}
    x, sizes = keras.Input((1,), name="x"), keras.Input((), dtype="int64", name="sizes")
    for layer in (layers.GlobalGraphPooling(), layers.GraphNormalization()):
        model = keras.Model({"x": x, "sizes": sizes}, layer(x, sizes))
        model.compile(jit_compile=True)
        with pytest.raises(tf.errors.InvalidArgumentError, match="must add up"):
            model.predict_on_batch(batch)
        assert np.isnan(tf.function(model, jit_compile=True)(batch)).all()
