"""What a training step would copy from a GPU. The CPU stands in for it."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_gdl as gdl
from keras_gdl import layers
from keras_gdl.ops.spline import gpu
from keras_gdl.runtime import paths
from tests import networks
from tests.placement import Placement
from tests.support import batch_of, random_mesh, two_replicas

ON_HOST = {
    f"KerasGdl{name}"
    for name in (
        *("NearestEdges", "NearestSources"),
        *("DiskClusters", "FarthestPointClusters", "GraclusClusters", "VoxelClusters"),
        *("CoarseEdges", "CoarseGraphIds", "CoarseGraphSizes"),
    )
}


@contextlib.contextmanager
def beside_a_gpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "gpus", lambda: ["/device:CPU:0"])
        patch.setattr(gpu, "tensor_core_fault", lambda _: None)
        patch.setattr(gpu, "obstacle", lambda: None)
        yield


def meshes(**options):
    rng = np.random.default_rng(0)
    graphs = [random_mesh(rng, count) for count in (30, 40, 50, 60)]
    labels = [rng.integers(3, size=graph.num_nodes) for graph in graphs]
    return gdl.GraphDataset(graphs, labels, batch_size=2, label_level="node", **options)


def quickstart():
    dataset = meshes()
    inputs = dataset.inputs()
    x, edges = inputs["nodes"], inputs["edges"]
    pseudo = layers.Cartesian()(inputs["positions"], edges, inputs["graph_ids"])
    for filters in (16, 32, 32):
        conv = layers.SplineConv(filters, 5, aggregation="sum", activation="elu")
        x = conv(x, edges, pseudo)
    return keras.Model(inputs, keras.layers.Dense(3, "softmax")(x)), dataset


def mesh_u_net():
    dataset = meshes()
    fine = dataset.inputs()
    edges, ids = fine["edges"], fine["graph_ids"]
    pseudo = layers.Cartesian()(fine["positions"], edges, ids)
    skip = networks.conv()(fine["nodes"], edges, pseudo)
    clusters = layers.GraclusClusters()(skip, edges, graph_ids=ids)
    coarse = layers.CoarseGraph()(clusters, edges, graph_ids=ids)
    centres = layers.ClusterPooling("mean")(fine["positions"], clusters)
    x = networks.conv()(
        layers.ClusterPooling()(skip, clusters),
        coarse["edges"],
        layers.Cartesian()(centres, coarse["edges"], coarse["graph_ids"]),
    )
    x = networks.conv()(skip + layers.ClusterUnpooling()(x, clusters), edges, pseudo)
    return keras.Model(fine, keras.layers.Dense(3, "softmax")(x)), dataset


def scan_u_net():
    rng = np.random.default_rng(0)
    scan = gdl.Graph([], positions=rng.random((600, 3)) * [20, 10, 1] + 6e6)
    dataset = gdl.TiledDataset(scan, rng.integers(3, size=600), size=10, margin=1)
    return gdl.models.SplineUNet(dataset, 3, widths=[4] * 3, depth=1), dataset


def large_grid():
    signals = keras.Input((64 * 64, 1))
    grid = layers.FixedGraph(gdl.Graph.from_grid((64, 64), 1))(signals)
    x, edges = signals, grid["edges"]
    for pseudo in (
        layers.Cartesian()(grid["positions"], edges, grid["graph_ids"]),
        layers.DegreeCoordinates()(signals, edges),
    ):
        x = networks.conv(2, aggregation="sum")(x, edges, pseudo)
    return keras.Model(signals, x)


def chebyshev():
    graph = networks.graph_inputs()
    given = (graph[name] for name in ("nodes", "edges", "edge_weights"))
    return keras.Model(graph, layers.ChebyshevConv(2, 3)(*given))


def assert_close(found, expected):
    expected = np.asarray(tf.convert_to_tensor(expected), float)
    tolerance = 1e-4 * max(np.abs(expected).max(), 0.1)
    assert_allclose(tf.convert_to_tensor(found), expected, atol=tolerance)


def fit(model, dataset):
    """The placed step, with all that the dataset adds to it."""
    graphs, own = [], model.train_step

    def train_step(batch):
        graphs.append(tf.compat.v1.get_default_graph())
        return own(batch)

    model.train_step = train_step
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.01, 10)),
        "sparse_categorical_crossentropy",
    )
    assert np.isfinite(model.fit(dataset, verbose=0).history["loss"]).all()
    return Placement(graphs[-1])


def traced(model):
    """The model's outputs and gradients, as a function of any batch."""

    def step(batch):
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(model(batch, training=True))
        floats = [x for x in outputs if x.dtype.is_floating]
        return outputs, tape.gradient(floats, model.trainable_weights)

    spec = keras.tree.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype), model.input
    )
    return tf.function(step, autograph=False).get_concrete_function(spec)


def stray_arrays(placed):
    """Those that no search or clustering takes. `graph_sizes` is known by its check."""
    return {
        name: readers
        for name, readers in placed.arrays().items()
        if not (readers & ON_HOST or readers == {"GreaterEqual", "Less", "Sum"})
    }


@pytest.mark.parametrize(
    ("function", "waits", "arrays"),
    [
        (lambda x: x[:, 0] + 1, 0, 0),
        (lambda x: tf.unstack(x, axis=1), 1, 1),
        (lambda x: tf.cast(x, tf.int32) == 1, 1, 1),
        (lambda x: tf.math.unsorted_segment_max(x, x[:, 0], 3), 2, 2),
        (lambda x: tf.range(tf.shape(x)[0]), 0, 0),
        (lambda x: tf.range(tf.shape(x, tf.int64)[0]), 1, 0),
        (lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: -x), 1, 0),
        (lambda x: tf.where(x > 0), 1, 0),
    ],
)
def test_the_count_finds_the_known_traps(function, waits, arrays):
    spec = tf.TensorSpec([None, 2], tf.int64)
    step = tf.function(function, autograph=False).get_concrete_function(spec)
    placed = Placement(step.graph)
    assert (placed.waits, len(placed.arrays())) == (waits, arrays)


@pytest.mark.parametrize(
    ("build", "waits", "arrays"),
    [(quickstart, 2, 0), (mesh_u_net, 5, 2), (scan_u_net, 13, 3)],
)
def test_a_step_of_fit_keeps_its_arrays_on_the_gpu(build, waits, arrays):
    with beside_a_gpu():
        placed = fit(*build())
    assert not stray_arrays(placed)
    assert (placed.waits, len(placed.arrays())) == (waits, arrays)


@pytest.mark.parametrize(
    "build",
    [
        *networks.ON_BATCHES.values(),
        *(networks.point_levels, networks.point_pairs, chebyshev),
    ],
)
def test_other_models_do_so_too_and_give_the_same_results(build):
    model, rng = build(), np.random.default_rng(0)
    batch = batch_of(*(networks.weighted_graph(rng, n, 4 * n) for n in (9, 0, 14)))
    batch = {name: tf.constant(batch[name]) for name in model.input}
    with beside_a_gpu():
        step, eager = traced(model), model(batch)
    assert not stray_arrays(Placement(step.graph))
    keras.tree.map_structure(assert_close, eager, model(batch))
    keras.tree.map_structure(assert_close, step(batch), traced(model)(batch))


def test_the_models_on_faces_do_so_too():
    dataset = meshes(faces=True)
    u_net = gdl.models.SplineUNet(dataset, 3, invariant=True, widths=[4] * 2, depth=1)
    for model in (u_net, networks.mesh_sides()):
        with beside_a_gpu():
            assert not stray_arrays(Placement(traced(model).graph))


def test_the_portable_convolutions_do_so_too(monkeypatch):
    monkeypatch.setattr(paths, "gpus", lambda: ["/device:CPU:0"])
    monkeypatch.setenv("KERAS_GDL_KERNELS", "portable")
    assert not Placement(traced(networks.separable()).graph).arrays()


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("edges", (3, 0), -1, r"Edge 3 has source -1, outside .* \[0, 70\)"),
        ("edges", (5, 1), 70, r"Edge 5 has target 70, outside .* \[0, 70\)"),
        ("graph_ids", 2, 2**40, f"Row 2 of `graph_ids` is {2**40}, outside"),
    ],
)
def test_merged_checks_say_what_is_wrong(name, place, value, message):
    batch, layer = meshes()[0][0], layers.Cartesian()
    batch[name] = batch[name].copy()
    batch[name][place] = value
    given = [batch[name] for name in ("positions", "edges", "graph_ids")]
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in given]
    with beside_a_gpu(), pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.function(lambda *given: layer(*given), input_signature=specs)(*given)


def test_clusters_that_the_host_made_are_checked_there():
    @tf.function(input_signature=[tf.TensorSpec([None, 1])])
    def unpool(x):
        return layers.ClusterUnpooling()(x[:2], layers.VoxelClusters(1.0)(x))

    with beside_a_gpu():
        assert Placement(unpool.get_concrete_function().graph).waits == 1
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="`clusters` is 2, outside"
    ):
        unpool([[0.0], [1.5], [3.0]])


def test_positions_that_have_lost_their_digits_are_checked_once():
    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float64)])
    def search(positions):
        rounded = 2 * tf.cast(positions, tf.float32)
        return [layers.NearestEdges(k)(rounded) for k in (1, 2)]

    with beside_a_gpu():
        assert Placement(search.get_concrete_function().graph).waits == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="tell apart"):
        search(6e6 + np.random.default_rng(0).random((20, 3)))


@pytest.mark.parametrize(
    "build", [large_grid, networks.fixed_grid, networks.fixed_surface]
)
def test_on_a_fixed_graph_a_step_neither_plans_nor_waits(build):
    model = build()
    with beside_a_gpu():
        step = traced(model)
    assert Placement(step.graph).waits == 0
    x = tf.random.normal([2, *model.input.shape[1:]])
    keras.tree.map_structure(assert_close, step(x), traced(model)(x))


def test_coordinates_that_are_computed_once_keep_their_gradient():
    mesh = random_mesh(np.random.default_rng(0), 8)

    def gradient():
        positions = tf.constant(mesh.positions)
        with tf.GradientTape() as tape:
            tape.watch(positions)
            pseudo = layers.Distance()(positions, tf.constant(mesh.edges))
        return tape.gradient(pseudo, positions)

    with beside_a_gpu():
        found = tf.function(gradient)()
    assert_close(found, gradient())


def test_replicas_compute_their_coordinates_once_too():
    strategy = two_replicas()
    with strategy.scope():
        model = large_grid()
    x = tf.random.normal([1, 64 * 64, 1])
    with beside_a_gpu():
        found = tf.function(lambda x: strategy.run(model, [x]))(x)
    for output in strategy.experimental_local_results(found):
        assert_close(output, model(x))
