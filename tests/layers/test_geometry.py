"""The layers that start from raw geometry. tests/export/test_searches.py has more."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import layers
from keras_gdl.runtime import paths
from tests import clouds
from tests.networks import point_levels, weighted_graph
from tests.support import batch_of, exported, random_mesh

POINTS, IDS = np.zeros((4, 3), "float32"), np.zeros(4, int)


@pytest.mark.parametrize("axes", [1, 3, 5])
@pytest.mark.parametrize("kind", ["far away", "lattice"])
def test_float64_points_keep_their_digits(kernels, kind, axes):
    batch = clouds.draw(kind, ([70, 0, 3], [9, 1, 9]), axes, "float64")
    x = batch.pop("x")
    own = batch["positions"], batch["graph_ids"]
    expected = clouds.nearest_edges(5, None, **batch)
    assert_array_equal(layers.NearestEdges(5)(**batch), expected)
    expected = clouds.farthest_point_clusters(0.1, *own)
    assert_array_equal(layers.FarthestPointClusters(0.1)(*own), expected)
    expected = clouds.interpolation(2, x, **batch)
    signals = layers.Interpolation(2)(np.stack([x, -x]), **batch)
    assert_allclose(signals, [expected, -expected], atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_point_at_the_very_radius_is_within_it(kernels, dtype):
    corners = np.array([[0, 0, 0], [1, 1, 1]], dtype)
    assert len(layers.NearestEdges(10**9, radius=3**0.5)(corners)) == 2
    assert len(layers.NearestEdges(10**9, radius=1.732)(corners)) == 0


@pytest.mark.parametrize(
    ("ratio", "count"), [(0.07, 7), (0.071, 8), (1e-12, 1), (1, 100)]
)
def test_the_number_of_centres_is_rounded_up_exactly(ratio, count):
    clusters = layers.FarthestPointClusters(ratio)(np.arange(100.0)[:, None])
    assert_array_equal(np.unique(clusters), np.arange(count))


def test_the_searches_keep_their_kernels_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(paths, "gpus", lambda: ["GPU:0"])
    traced = tf.function(lambda x: layers.NearestEdges(2)(x))
    operations = traced.get_concrete_function(
        tf.constant(POINTS)
    ).graph.get_operations()
    [search] = [op for op in operations if op.type == "KerasGdlNearestEdges"]
    assert "CPU" in search.device


def test_interpolation_has_the_gradients_of_its_formula():
    batch = clouds.draw("normal", ([5], [3]), dtype="float64")
    given = [batch[name] for name in ("x", "positions", "targets")]
    layer = layers.Interpolation(dtype="float64")
    found, measured = tf.test.compute_gradient(layer, given, delta=1e-6)
    for actual, expected in zip(found, measured, strict=True):
        assert np.abs(expected).max() > 0.01
        assert_allclose(actual, expected, atol=1e-6)


def test_a_coincident_source_has_finite_gradients():
    positions = tf.Variable([[0.0], [1.0]])
    with tf.GradientTape() as tape:
        y = layers.Interpolation()(np.eye(2), positions, positions)
    assert_array_equal(y, np.eye(2))
    assert_array_equal(tape.gradient(y, positions), [[0], [0]])


@pytest.mark.parametrize("kind", [layers.Cartesian, layers.Distance, layers.Spherical])
@pytest.mark.parametrize("scale", ["graph", "node", 3.0])
def test_coordinates_with_targets_equal_those_of_one_set(kernels, kind, scale):
    batch = clouds.draw("normal", ([9, 0, 4], [5, 0, 6]))
    positions, ids = batch["positions"], batch["graph_ids"]
    edges = clouds.nearest_edges(3, None, positions, ids)
    # The targets are the same points in reverse, after one that has no edge.
    targets, target_ids = np.vstack([[7, 7, 7], positions[::-1]]), np.r_[1, ids[::-1]]
    across = np.stack([edges[:, 0], len(ids) - edges[:, 1]], axis=1)
    actual = kind(scale)(positions, across, ids, targets, target_ids)
    assert_allclose(actual, kind(scale)(positions, edges, ids), atol=1e-6)


@pytest.mark.parametrize(
    ("edge", "end"), [([4, 0], "source 4"), ([0, -1], "target -1")]
)
def test_each_end_must_lie_in_its_own_set(edge, end):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"Edge 0 has {end}"):
        layers.Polar()(POINTS[:, :2], np.array([edge]), targets=POINTS[:, :2])


@pytest.mark.parametrize("corners", [3, 4])
def test_mesh_edges_are_those_of_the_graph(corners):
    faces = np.random.default_rng(0).integers(12, size=(30, corners))
    expected = gdl.Graph.from_mesh(np.zeros((12, 3)), faces).edges
    assert_array_equal(layers.MeshEdges()(faces.astype("uint8")), expected)


def test_a_file_takes_the_faces_of_a_batch(tmp_path):
    meshes = [random_mesh(np.random.default_rng(0), size) for size in (20, 9)]
    dataset = gdl.GraphDataset(meshes, faces=True)
    faces, batch = dataset.inputs()["faces"], dataset[0][0]
    served = exported(keras.Model(faces, layers.MeshEdges()(faces)), tmp_path)
    assert_array_equal(served(batch), batch["edges"])
    assert served({"faces": np.zeros((0, 3), int)}).shape == (0, 2)
    with pytest.raises(Exception, match="invalid_input_Row_of_faces"):
        served({"faces": np.array([[0, 1, -1]])})


@pytest.mark.parametrize("signals", [(), (2,)])
def test_normalization_standardises_each_graph(kernels, signals):
    sizes = np.array([500, 0, 1, 7])
    x = np.random.default_rng(0).normal(1e4, 2, (*signals, 508, 2)).astype("float32")
    layer = layers.GraphNormalization(epsilon=0.1)
    parts = [p for p in np.split(x.astype(float), np.cumsum(sizes), -2) if p.size]
    parts = [p - p.mean(-2, keepdims=True) for p in parts]
    parts = [p / np.sqrt(p.var(-2, keepdims=True) + 0.1) for p in parts]
    expected = np.concatenate(parts, -2)
    assert_allclose(layer(x, sizes), expected, atol=1e-5)
    layer.set_weights([np.array([2, 3]), np.array([-1, 1])])
    assert_allclose(layer(x, sizes), expected * [2, 3] + [-1, 1], atol=3e-5)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_a_model_trains_and_is_saved(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    model, rng = point_levels(), np.random.default_rng(0)
    batch = batch_of(weighted_graph(rng, 30, 5), weighted_graph(rng, 9, 5))
    with tf.GradientTape() as tape:
        y = model(batch)["nodes_out"]
    for gradient in tape.gradient(y, model.trainable_weights):
        assert 0 < np.abs(gradient).max() < np.inf
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_array_equal(loaded(batch)["nodes_out"], y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: layers.NearestEdges(0), "`k` must be an integer"),
        (lambda: layers.NearestEdges(1, radius=0), "`radius` must be a positive"),
        (lambda: layers.Interpolation(257), "`k` must be an integer from 1 to 256"),
        (lambda: layers.FarthestPointClusters(4), "at most 1"),
        (lambda: layers.NearestEdges(1)(POINTS[:, :0]), "positive number of columns"),
        (lambda: layers.NearestEdges(1)(POINTS, IDS, POINTS), "only `graph_ids`"),
        (lambda: layers.NearestEdges(1)(POINTS, target_ids=IDS), "needs `targets`"),
        (lambda: layers.NearestEdges(1)(POINTS, None, POINTS[:, :2]), "`targets` must"),
        (lambda: layers.NearestEdges(1)(POINTS, IDS - 1), "Row 0 of `graph_ids` is -1"),
        (
            lambda: layers.Interpolation()(POINTS[:3], POINTS, POINTS),
            "one row for each",
        ),
        (
            lambda: layers.Distance()(POINTS, IDS.reshape(2, 2), IDS, POINTS),
            "target_ids",
        ),
        (lambda: layers.MeshEdges()(POINTS), "`faces` must hold integers"),
        (lambda: layers.MeshEdges()(IDS), "`faces` must have shape"),
        (lambda: layers.MeshEdges()(np.array([[0, 1, -2]])), "Row 0 of `faces` has -2"),
        (lambda: layers.GraphNormalization()(POINTS, IDS), "must add up"),
    ],
)
def test_an_error_names_its_cause(call, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        call()
