import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from keras_gdl.layers import CenteredPositions, VertexNormals
from tests.scans import pebble
from tests.surfaces import lump, sphere


def test_each_graph_is_centred_without_losing_digits(kernels):
    near = np.random.default_rng(0).random((9, 2))
    far = near + np.repeat([[5e6, -7e5], [0, 3e6]], [4, 5], axis=0)
    found = CenteredPositions(0.01)(far, np.array([4, 0, 5]))
    expected = np.r_[near[:4] - near[:4].mean(0), near[4:] - near[4:].mean(0)] / 0.01
    assert found.dtype == tf.float32
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_aligned_points_lie_along_the_eigenvectors_and_are_not_mirrored(seed):
    rng = np.random.default_rng(seed)
    points = Rotation.random(rng=rng).apply(rng.exponential([3, 2, 1], (500, 3)))
    centred = points - points.mean(0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    axes *= np.sign(((centred @ axes) ** 3).sum(0))
    axes[:, 2] *= np.linalg.det(axes)
    assert_allclose(CenteredPositions(align=True)(points), centred @ axes, atol=1e-4)


@pytest.mark.parametrize(
    "points",
    [
        pebble(0).positions,
        lump().positions,
        lump(axes=(1, 1, 2)).positions,
        sphere(1).positions,
        np.outer([0, 1, 5], [1, 2, 3]),
        np.ones((1, 3)),
    ],
    ids=["pebble", "ellipsoid", "spindle", "sphere", "line", "point"],
)
def test_no_pose_changes_the_aligned_points(points):
    turned = [turn.apply(np.array(points)) + 9 for turn in Rotation.random(4, rng=0)]
    sizes = np.array([0] + 4 * [len(points)])
    found = CenteredPositions(align=True)(np.concatenate(turned), sizes).numpy()
    assert np.isfinite(found).all()
    for each in np.split(found, 4):
        assert_allclose(each, found[: len(points)], atol=1e-4)


def test_a_sphere_has_its_radii_as_normals_and_a_loose_vertex_none():
    ball = sphere(2)
    points = np.r_[ball.positions, [[3, 3, 3]]] * 1e-3 + 5e6
    normals = VertexNormals()(points, ball.faces)
    assert_allclose(normals, np.r_[ball.positions, [[0, 0, 0]]], atol=0.03)
    with pytest.raises(tf.errors.InvalidArgumentError, match="`faces` has 161"):
        VertexNormals()(points[:161], ball.faces)
    with pytest.raises(ValueError, match="must be triangles"):
        VertexNormals()(points, np.array([[0, 1, 2, 3]]))
