import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import keras_gdl as gdl
from keras_gdl.layers import PointPair
from tests.support import batch_of, exported, random_graph


def reference(positions, normals, edges, scale):
    def angle(a, b):
        size = np.linalg.norm(a) * np.linalg.norm(b)
        return np.arccos(np.clip(a @ b / size, -1, 1)) / np.pi if size else 0

    rows = []
    for source, target in edges:
        d = positions[source].astype(float) - positions[target]
        n, m = normals[target].astype(float), normals[source].astype(float)
        rows.append([np.linalg.norm(d) / scale, angle(n, d), angle(m, d), angle(n, m)])
    return np.reshape(rows, (-1, 4))


def problem(seed=0, nodes=12, edges=60):
    """With loops, and normals that are zero, opposite and nearly equal."""
    graph = random_graph(np.random.default_rng(seed), nodes, edges)
    normals = graph.nodes.copy()
    if nodes > 3:
        normals[:3] = 0 * normals[3], -normals[3], normals[3] + 1e-4
    return graph.positions, normals, graph.edges


@pytest.mark.parametrize("size", [(12, 60), (3, 0), (0, 0)])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_it_has_the_values_of_the_definition_in_any_unit(size, unit):
    positions, normals, edges = problem(0, *size)
    result = PointPair(4 * unit)(positions * unit, normals * unit, edges)
    assert_allclose(result, reference(positions, normals, edges, 4), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_rigid_motion_to_a_map_changes_nothing(seed):
    positions, normals, edges = problem(seed)
    turn = Rotation.from_quat(np.random.default_rng(seed).normal(size=4))
    moved = turn.apply(positions.astype(float)) + np.array([7e5, 6e6, 20])
    result = PointPair()(moved, turn.apply(normals), edges)
    assert_allclose(result, PointPair()(positions, normals, edges), atol=1e-6)


def test_each_graph_of_a_batch_has_its_own_scale():
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, 5, 9), random_graph(rng, 30, 40)]
    batch = batch_of(*graphs)
    names = ("positions", "nodes", "edges", "graph_ids")
    alone = [PointPair()(x.positions, x.nodes, x.edges) for x in graphs]
    assert_allclose(PointPair()(*map(batch.get, names)), np.vstack(alone))
    assert np.max(alone[0][:, 0]) == 1


def test_gradients_are_right_and_finite_where_an_angle_has_none():
    layer = PointPair(3.0, dtype="float64")
    positions, normals, edges = problem()
    arrays = [tf.constant(x, tf.float64) for x in (positions, normals)]
    with tf.GradientTape() as tape:
        tape.watch(arrays)
        result = layer(*arrays, edges)
    assert np.isfinite(tape.gradient(result, arrays)).all()
    links = np.array([[0, 1], [1, 2]])
    exact, estimated = tf.test.compute_gradient(
        lambda *x: layer(*x, links), [x[5:8] for x in arrays], delta=1e-6
    )
    assert_allclose(exact, estimated, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("native", "dtype"), [(False, "float32"), (True, "float64")])
def test_it_exports(tmp_path, native, dtype):
    inputs = {
        "positions": keras.Input((3,), dtype=dtype, name="positions"),
        "normals": keras.Input((3,), name="normals"),
        "edges": keras.Input((2,), dtype="int64", name="edges"),
    }
    served = exported(
        keras.Model(inputs, PointPair(4.0)(**inputs)), tmp_path, native=native
    )
    for size in [(12, 60), (0, 0)]:
        positions, normals, edges = problem(0, *size)
        feed = {
            "positions": positions.astype(dtype),
            "normals": normals,
            "edges": edges,
        }
        assert_allclose(
            served(feed), reference(positions, normals, edges, 4), atol=1e-6
        )
    with pytest.raises(Exception, match="normals_must_have_one_row"):
        served(feed | {"normals": np.ones((2, 3), "float32")})


def test_normals_must_fit_the_positions():
    positions, normals, edges = problem()
    with pytest.raises(ValueError, match="`normals` must have one row for each node"):
        gdl.layers.PointPair()(positions, normals[1:], edges)
    with pytest.raises(ValueError, match=r"`normals` must have shape \[num_nodes, 3\]"):
        gdl.layers.PointPair()(positions, normals[:, :2], edges)
