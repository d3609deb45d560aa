import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

from keras_gdl.layers import DiskClusters, NearestEdges


def by_definition(points, edges, priorities, radius):
    """Each node's centre."""
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    near = [set() for _ in points]
    for source, target in edges[lengths <= radius]:
        near[target].add(source)
    undecided, centres = set(range(len(points))), set()
    for _ in range(3):
        centres |= {
            node
            for node in undecided
            if all(priorities[x] <= priorities[node] for x in near[node] & undecided)
        }
        undecided = {x for x in undecided - centres if not near[x] & centres}
    centres |= undecided

    def nearest(node):
        distances = np.linalg.norm(points - points[node], axis=1)
        return min(near[node] & centres, key=distances.__getitem__)

    return [node if node in centres else nearest(node) for node in range(len(points))]


def cluster(points, radius=0.1, ids=None, **options):
    return DiskClusters(radius)(points, NearestEdges(10)(points, ids), ids, **options)


def centres_of(points, **options):
    found = cluster(points, **options)
    return found["positions"].numpy()[found["clusters"]]


@pytest.mark.parametrize("seed", range(4))
def test_the_clusters_are_those_of_the_definition(seed, kernels):
    rng = np.random.default_rng(seed)
    points = rng.random((150, 1 + seed % 3))
    edges = rng.integers(150, size=(1500, 2))
    # The first order makes long chains, which three rounds leave undecided.
    priorities = rng.permutation(150) if seed else points[:, 0].argsort().argsort()
    found = DiskClusters(0.3)(points, edges, priorities=priorities)
    owners = by_definition(points, edges, priorities, 0.3)
    centres, clusters = np.unique(owners, return_inverse=True)
    assert_array_equal(found["clusters"], clusters)
    assert_array_equal(found["positions"], points[centres])
    assert_array_equal(found["priorities"], priorities[centres])


def test_they_follow_neither_the_pose_nor_the_numbering_nor_far_points():
    rng, turn = np.random.default_rng(0), Rotation.random(rng=0)
    points = rng.random((3000, 3)) * [3, 1, 0.1]
    centres, order = centres_of(points), rng.permutation(3000)
    assert 200 < len(np.unique(centres, axis=0)) < 600
    moved = centres_of(turn.apply(points[order]) + 1e5)
    assert np.abs(moved - turn.apply(centres[order]) - 1e5).max() < 1e-9
    is_kept = points[:, 0] < 2
    is_inner = points[is_kept, 0] < 1.4
    assert_array_equal(
        centres_of(points[is_kept])[is_inner], centres[is_kept][is_inner]
    )


def test_a_lattice_shrinks_alike_anywhere_in_a_batch(kernels):
    lattice = np.indices((30, 30)).reshape(2, -1).T.astype("float32")
    ids = np.repeat([0, 2], [7, 900])
    alone, both = cluster(lattice, 1.5), cluster(np.r_[lattice[:7], lattice], 1.5, ids)
    assert len(alone["positions"]) < 900 / 4
    assert_array_equal(both["positions"][both["graph_ids"] == 2], alone["positions"])


def test_training_draws_new_clusters_in_each_step():
    points = np.random.default_rng(0).random((300, 2))
    layer, edges = DiskClusters(0.1, seed=3), NearestEdges(10)(points)
    first, second = (layer(points, edges, training=True)["clusters"] for _ in "ab")
    assert not np.array_equal(first, second)
    again = DiskClusters(0.1, seed=3)(points, edges, training=True)
    assert_array_equal(again["clusters"], first)


def test_no_points_give_no_clusters_and_bad_input_an_error(kernels):
    assert [len(x) for x in cluster(np.zeros((0, 3))).values()] == [0, 0, 0]
    points, layer = np.eye(2, dtype="float32"), DiskClusters(1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Edge 0 has source 2"):
        layer(points, np.array([[2, 0]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be finite"):
        layer(points * np.nan, np.array([[1, 0]]))
    with pytest.raises(ValueError, match="`priorities` must have one row"):
        layer(points, np.array([[1, 0]]), priorities=np.arange(3))
