import pickle

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import keras_gdl as gdl
from keras_gdl.transforms import (
    Center,
    Jitter,
    RandomCrop,
    RandomDropout,
    RandomFlip,
    RandomRotation,
    RandomScale,
    RandomWarp,
)

FAR = np.array([770_500.0, 6_277_500.0, 20.0])
ALL = [
    *(Center(), Jitter(0.1), RandomCrop(1.5), RandomDropout(0.3)),
    *(RandomFlip(probability=1), RandomRotation(), RandomScale(per_axis=True)),
    RandomWarp(0.2, 2),
]
rng_of = np.random.default_rng


def cloud(count=50, offset=0.0, dtype=float):
    positions = (rng_of(0).normal(size=(count, 3)) + offset).astype(dtype)
    return gdl.Graph([], positions=positions, node_data={"id": np.arange(count)})


@pytest.mark.parametrize("transform", ALL, ids=lambda x: type(x).__name__)
def test_a_transform_pickles_follows_its_rng_and_keeps_the_type(transform):
    graph = cloud(dtype="float32")
    result = transform(graph, rng_of(1))
    again = pickle.loads(pickle.dumps(transform))(graph, rng_of(1))
    assert_array_equal(result.positions, again.positions, strict=True)
    assert result.positions.dtype == np.float32
    assert not np.array_equal(result.positions, graph.positions)
    for count in (0, 1):
        assert transform(cloud(count), rng_of(0)).num_nodes == count


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (RandomRotation, {}),
        (RandomRotation, {"axis": 1, "degrees": 40}),
        (RandomFlip, {"axis": (0, 1, 2)}),
        (RandomScale, {"low": 0.3, "high": 3, "per_axis": True}),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_normals_vectors_and_winding_follow_the_positions(kind, options, seed):
    shape = trimesh.creation.icosahedron()
    # Each face has its own corners, so that their normals are exactly its own.
    points, faces = shape.triangles.reshape(-1, 3), np.arange(60).reshape(20, 3)
    mesh = gdl.Graph.from_mesh(
        points + FAR,
        faces,
        nodes=points - points[0],
        node_data={"normals": shape.face_normals.repeat(3, 0), "colors": points},
        graph_data={"wind": points[9] - points[0]},
    )
    moved = kind(vectors=["nodes", "wind"], **options)(mesh, rng_of(seed))
    offsets = moved.positions - moved.positions[0]
    result = trimesh.Trimesh(offsets, moved.faces, process=False)
    assert result.volume > 0
    assert_allclose(moved.node_data["normals"][::3], result.face_normals, atol=1e-7)
    assert_allclose(moved.nodes, offsets, atol=1e-7)
    assert_allclose(moved.graph_data["wind"], offsets[9], atol=1e-7)
    assert_array_equal(moved.node_data["colors"], points)
    assert_allclose(moved.positions.mean(axis=0), FAR, rtol=0, atol=1e-7)


def test_a_warp_has_its_size_and_takes_the_normals_along():
    ball = trimesh.creation.icosphere(4)
    data = {"normals": np.array(ball.vertices)}
    mesh = gdl.Graph.from_mesh(ball.vertices + FAR, ball.faces, node_data=data)
    warped = [RandomWarp(0.2, 1)(mesh, rng_of(seed)) for seed in range(60)]
    moves = np.array([each.positions - mesh.positions for each in warped])
    assert_allclose(moves.std(), 0.2, rtol=0.1)
    result = trimesh.Trimesh(warped[0].positions - FAR, ball.faces, process=False)
    assert abs(result.vertex_normals - ball.vertices).max() > 0.1
    assert_allclose(warped[0].node_data["normals"], result.vertex_normals, atol=0.02)
    with pytest.raises(ValueError, match="five times `sigma`"):
        RandomWarp(1, 4)


def test_rotations_are_rigid_and_uniform():
    frame = gdl.Graph([], positions=np.eye(3))
    rng, turn = rng_of(0), RandomRotation(about=0)
    matrices = np.array([turn(frame, rng).positions for _ in range(600)])
    assert_allclose(matrices @ matrices.mT, np.tile(np.eye(3), (600, 1, 1)), atol=1e-12)
    assert_allclose(np.linalg.det(matrices), 1)
    assert_allclose(matrices.mean(axis=0), 0, atol=0.08)
    assert_allclose(np.square(matrices).mean(axis=0), 1 / 3, atol=0.05)


def test_a_rotation_keeps_to_its_axis_and_its_angle():
    rng, graph = rng_of(0), cloud(offset=FAR)
    turned = RandomRotation(2)(graph, rng)
    assert_array_equal(turned.positions[:, 2], graph.positions[:, 2])
    assert_allclose(pdist(turned.positions), pdist(graph.positions), atol=1e-8)
    arrow, turn = gdl.Graph([], positions=[[1.0, 0]]), RandomRotation(None, 30, about=0)
    sines = [turn(arrow, rng).positions[0, 1] for _ in range(100)]
    assert -0.5 <= min(sines) < -0.4 and 0.4 < max(sines) <= 0.5


def test_flips_and_factors_have_their_distributions():
    rng, unit = rng_of(0), gdl.Graph([], positions=[[1.0, 1, 1]])
    flip, scale = RandomFlip([0, 2], 0.25, about=0), RandomScale(0.5, 2, about=0)
    signs = np.vstack([flip(unit, rng).positions for _ in range(300)])
    assert_allclose((signs < 0).mean(axis=0), [0.25, 0, 0.25], atol=0.07)
    powers = np.log2(np.vstack([scale(unit, rng).positions for _ in range(300)]))
    assert_allclose(np.ptp(powers, axis=1), 0)
    assert_allclose(np.percentile(powers, [0, 50, 100]), [-1, 0, 1], atol=0.15)


def test_noise_of_a_millimetre_survives_on_a_map():
    graph = cloud(1000, FAR)
    noise = Jitter(1e-3, clip=2e-3)(graph, rng_of(0)).positions - graph.positions
    assert noise.std() == pytest.approx(0.96e-3, rel=0.05)
    assert np.abs(noise).max() == pytest.approx(2e-3, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_crop_is_all_of_a_box_within_the_bounds(seed):
    positions = rng_of(seed).random((2000, 3))
    graph = cloud(2000).replace(positions=positions)
    part = RandomCrop([0.6, 0.3, None])(graph, rng_of(seed))
    low, high = part.positions.min(axis=0), part.positions.max(axis=0)
    assert_allclose(high - low, [0.59, 0.29, 0.99], atol=0.01)
    is_inside = ((positions >= low) & (positions <= high)).all(axis=1)
    assert_array_equal(part.node_data["id"], np.flatnonzero(is_inside))


def test_neither_a_crop_nor_dropout_empties_a_graph():
    for transform in (RandomCrop(1e-12), RandomDropout(1)):
        assert transform(cloud(offset=FAR), rng_of(0)).num_nodes == 1


def test_a_dataset_applies_a_list_in_turn_and_labels_follow():
    grid = gdl.Graph.from_grid((4, 4)).replace(edges=[])
    steps = [Center(), RandomScale(2, 2, about=0), RandomFlip(probability=1)]
    steps.append(RandomDropout(0.5))
    inputs, labels = gdl.GraphDataset(grid, np.arange(16), transform=steps)[0]
    assert len(labels) < 16
    assert_allclose(inputs["positions"], (grid.positions[labels] - 1.5) * [-2, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RandomRotation(3), "`axis` must be an integer from 0 to 2"),
        (lambda: RandomRotation(0)(gdl.Graph.from_grid((2, 2))), "2 columns"),
        (lambda: RandomRotation()(gdl.Graph([[0, 1]])), "needs a graph with `posi"),
        (lambda: RandomRotation(vectors="wind")(cloud()), r"from \['nodes', 'id'\]"),
        (lambda: RandomFlip(vectors="id")(cloud()), "last axis of 3"),
        (lambda: RandomFlip(3)(cloud()), "`axis` must be an integer from 0 to 2"),
        (lambda: RandomScale(2, 1), "`low` must be at most `high`"),
        (lambda: RandomDropout(10), "`rate` must be a number from 0 to 1"),
        (lambda: RandomCrop([1, 1])(cloud()), "each of the 3 dimensions"),
        (lambda: gdl.GraphDataset(cloud(), transform=[Center]), "Make an instance"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
