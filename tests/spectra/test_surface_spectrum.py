import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import keras_gdl as gdl
from keras_gdl.spectra import eigenpairs, lanczos
from tests.surfaces import SPHERE_VALUES, cloud, lump, sheet, sphere

pytestmark = pytest.mark.filterwarnings("error")

both_kinds = pytest.mark.parametrize(
    "kind",
    [lambda mesh: mesh, lambda mesh: cloud(mesh.positions)],
    ids=["mesh", "cloud"],
)


@pytest.fixture(params=["dense", "sparse"])
def solver(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(eigenpairs, "MAX_STACKED_NODES", 4)
        monkeypatch.setattr(eigenpairs, "_sparse", lanczos.lowest)  # No fallback.


def spectrum_of(graph, modes=8):
    values, vectors, mass = spectrum = gdl.surface_spectrum(graph, modes)
    assert_allclose(vectors.T * mass @ vectors, np.eye(modes), atol=1e-8)
    assert values[0] == 0 and np.diff(values).min() >= 0 and mass.min() >= 0
    return spectrum


def extended(mesh, points=(), faces=()):
    return gdl.Graph.from_mesh(
        np.concatenate([mesh.positions, np.reshape(points, (-1, 3))]),
        np.concatenate([mesh.faces, np.reshape(faces, (-1, 3)).astype(int)]),
    )


@both_kinds
def test_a_sphere_has_the_spherical_harmonics(kind):
    graph = kind(sphere())
    values, vectors, mass = spectrum_of(graph, 16)
    assert_allclose(values, SPHERE_VALUES, rtol=0.02)
    assert mass.sum() == pytest.approx(4 * np.pi, rel=0.01)
    x, y, z = graph.positions.T
    for harmonic, modes in [(z, slice(1, 4)), (x * y, slice(4, 9))]:
        rebuilt = vectors[:, modes] @ (harmonic * mass @ vectors[:, modes])
        assert_allclose(rebuilt, harmonic, atol=0.005)


def test_random_points_on_a_sphere_have_its_eigenvalues():
    points = np.random.default_rng(0).normal(size=(4000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert_allclose(spectrum_of(cloud(points), 16).values, SPHERE_VALUES, rtol=0.02)


@both_kinds
def test_an_open_sheet_has_the_cosines_of_a_free_border(kind):
    values, _, mass = spectrum_of(kind(sheet()), 5)
    waves = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0, 2]]) * np.pi / [1, 1.3]
    assert_allclose(values, np.square(waves).sum(axis=1), rtol=0.02)
    assert mass.sum() == pytest.approx(1.3, rel=0.02)


@both_kinds
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 5e6)])
def test_scale_and_place_change_only_the_units(kind, scale, shift):
    mesh = lump()
    expected = spectrum_of(kind(mesh))
    moved = kind(mesh.replace(positions=mesh.positions * scale + shift))
    values, vectors, mass = spectrum_of(moved)
    assert_allclose(values * scale**2, expected.values, rtol=1e-3)
    assert_allclose(mass.sum() / scale**2, expected.mass.sum(), rtol=1e-3)
    assert_allclose(abs(vectors) * scale, abs(expected.vectors), atol=0.01)


@both_kinds
def test_the_order_of_the_vertices_does_not_matter(kind):
    mesh = lump()
    order = np.random.default_rng(0).permutation(mesh.num_nodes)
    shuffled = gdl.Graph.from_mesh(mesh.positions[order], np.argsort(order)[mesh.faces])
    expected, actual = spectrum_of(kind(mesh)), spectrum_of(kind(shuffled))
    assert_allclose(actual.mass, expected.mass[order])
    assert_allclose(abs(actual.vectors), abs(expected.vectors[order]), atol=1e-8)


@both_kinds
def test_each_component_has_its_own_modes(kind, solver):
    mesh = lump()
    pair = extended(mesh, 0.7 * mesh.positions + 50, mesh.faces + mesh.num_nodes)
    alone = spectrum_of(kind(mesh)).values
    expected = np.sort([*alone, *alone / 0.7**2])[:8]
    assert_allclose(spectrum_of(kind(pair)).values, expected, rtol=1e-3)


def test_what_has_no_area_changes_nothing_and_gets_zeros():
    mesh, line = lump(), np.outer([1, 2, 3], [1, 2, 3])
    points = [[1e12, 0, 0], *np.zeros((3, 3)), *line]
    faces = [[163, 164, 165], [166, 167, 168], [0, 0, 1], *mesh.faces[:, ::-1]]
    expected, actual = spectrum_of(mesh), spectrum_of(extended(mesh, points, faces))
    assert_array_equal(actual.values, expected.values)
    assert_array_equal(actual.vectors, np.pad(expected.vectors, [(0, 7), (0, 0)]))
    assert_array_equal(actual.mass, np.pad(expected.mass, (0, 7)))


@pytest.mark.parametrize("size", [1e-3, 1e-9, 0])
def test_slivers_leave_the_spectrum_as_it_is(solver, size):
    mesh = lump()
    (a, b, c), points = mesh.faces[0], mesh.positions
    near = points[a] + size * (points[b] + points[c] - 2 * points[a])
    crumb = points[0] + size * np.eye(3)[:2]
    faces = [[a, b, 162], [b, c, 162], [c, a, 162], [0, 163, 164]]
    rough = extended(mesh.replace(faces=mesh.faces[1:]), [near, *crumb], faces)
    assert_allclose(spectrum_of(rough).values, spectrum_of(mesh).values, rtol=2e-3)


def test_three_pages_on_one_spine_vibrate_as_a_star_of_strings():
    page = sheet(20)
    along, out = page.positions.T * [[0.1], [1]]
    points, faces = [], []
    for number, angle in enumerate([0, 2, 4]):
        points += [np.stack([along, out * np.cos(angle), out * np.sin(angle)], 1)]
        faces += [page.faces + 400 * number * (out[page.faces] > 0)]
    book = gdl.Graph.from_mesh(np.concatenate(points), np.concatenate(faces))
    expected = np.square(np.array([0, 0.5, 0.5, 1]) * np.pi / 1.3)
    assert_allclose(spectrum_of(book, 4).values, expected, rtol=0.01)


@pytest.mark.parametrize("distance", [0, 1e-7])
def test_copies_of_a_point_share_its_area(distance):
    points = lump().positions
    expected = spectrum_of(cloud(points))
    actual = spectrum_of(cloud(np.concatenate([points, points + distance])))
    assert_allclose(actual.values, expected.values, rtol=1e-3)
    assert_allclose(actual.mass.sum(), expected.mass.sum(), rtol=1e-3)
    assert_array_equal(*np.split(actual.vectors, 2))


def test_a_wire_and_an_outlier_beside_a_cloud_are_no_surface():
    points, wire = lump().positions, np.outer(np.arange(500, 550), [0.01, 0.02, 0])
    values, _, mass = spectrum_of(cloud(np.concatenate([points, wire, [[0, 0, -9]]])))
    assert_allclose(values, spectrum_of(cloud(points)).values, rtol=1e-3)
    assert not mass[162:].any()


def scan_lines(heights, points=321):
    return np.array([(x, y, 0) for y in heights for x in np.linspace(0, 2, points)])


def uneven_sheets():
    rng, lines = np.random.default_rng(0), scan_lines(np.linspace(0, 1, 11))
    sites = scan_lines(np.linspace(0, 1, 11), 21)
    left = rng.random((10_000, 3)) * [1, 1, 0]
    return {
        "scan lines": lines @ Rotation.random(random_state=0).as_matrix() + 5e6,
        "noisy lines": lines + rng.normal(0, 1e-3, lines.shape),
        "uneven lines": scan_lines([0, 0.05, 0.2, 0.25, 0.4, 0.45, 0.6, 0.8, 0.85, 1]),
        "two densities": np.vstack([left, left[:300] + np.array([1, 0, 0])]),
        "small clumps": rng.normal(sites.repeat(10, 0), 1e-3),
        "large clumps": rng.normal(sites.repeat(40, 0), 1e-3),
    }


@pytest.mark.parametrize("name", uneven_sheets())
def test_an_unevenly_sampled_sheet_has_its_area_and_eigenvalues(name):
    values, _, mass = spectrum_of(cloud(uneven_sheets()[name]), 4)
    error = 0.06 if name in ("noisy lines", "two densities") else 0.03
    assert_allclose(values, np.pi**2 * np.array([0, 0.25, 1, 1]), rtol=error)
    assert mass.sum() == pytest.approx(2, rel=error / 2) and np.mean(mass > 0) > 0.999


def test_rings_on_a_sphere_and_scattered_outliers_leave_its_eigenvalues():
    rng = np.random.default_rng(0)
    down, around = np.meshgrid(
        np.arange(0.5, 20) / 20 * np.pi, np.arange(300) / 150 * np.pi
    )
    rings = np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)
    noisy = np.vstack([sphere(4).positions, rng.uniform(-3, 3, (30, 3))])
    for points in (np.reshape(rings, (3, -1)).T, noisy):
        assert_allclose(
            spectrum_of(cloud(points), 9).values, SPHERE_VALUES[:9], rtol=0.05
        )


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_faces_with_corners_of_their_own_are_welded(noise):
    mesh = lump()
    corners = np.random.default_rng(0).normal(mesh.positions[mesh.faces.ravel()], noise)
    loose = spectrum_of(gdl.Graph.from_mesh(corners, np.arange(960).reshape(-1, 3)))
    expected = spectrum_of(mesh)
    assert_allclose(loose.values, expected.values, rtol=1e-5)
    assert_allclose(
        np.bincount(mesh.faces.ravel(), loose.mass), expected.mass, rtol=1e-5
    )
    assert_allclose(
        abs(loose.vectors), abs(expected.vectors[mesh.faces.ravel()]), atol=1e-4
    )


def test_crumbs_take_no_mode_but_equal_parts_each_need_one():
    ball, faces = sphere(), 642 + np.arange(24)
    crumbs = 0.01 * np.tile(np.eye(3), (8, 1)) + np.arange(2, 10).repeat(3)[:, None]
    values, vectors, _ = spectrum_of(extended(ball, crumbs, faces), 9)
    assert_allclose(values, spectrum_of(ball, 9).values)
    assert not vectors[642:].any()
    with pytest.raises(ValueError, match=r"8 loose parts.*modes=4"):
        gdl.surface_spectrum(gdl.Graph.from_mesh(crumbs, faces.reshape(8, 3) - 642), 4)


@pytest.mark.parametrize("size", [1e4, 1e5, 1e7])
@pytest.mark.parametrize("bridge", [[], [[0, 1, 642]]])
def test_a_ground_plane_leaves_a_balls_area(size, bridge, recwarn):
    ground = [
        [-size, -size, -1],
        [size, -size, -1],
        [size, size, -1],
        [-size, size, -1],
    ]
    scene = extended(sphere(), ground, [[642, 643, 644], [642, 644, 645], *bridge])
    mass = gdl.surface_spectrum(scene, 9).mass
    assert np.median(mass[:642]) * 642 == pytest.approx(12.5, rel=0.05)
    assert bridge or mass[:642].sum() == pytest.approx(12.506, abs=1e-3)


def test_a_cutoff_inside_an_eigenspace_warns():
    with pytest.warns(UserWarning, match="modes=1, then 4") as caught:
        gdl.surface_spectrum(sphere(1), 2)
    assert caught[0].filename == __file__


def test_the_energy_of_a_mode_counts_by_area():
    spectrum = spectrum_of(lump(), 3)
    signal = spectrum.vectors @ [[0], [3], [4]]
    assert_allclose(
        gdl.analysis.mode_energy(signal, spectrum), [0, 0.36, 0.64], atol=1e-9
    )


@pytest.mark.parametrize(
    ("graph", "modes", "message"),
    [
        (gdl.Graph([[0, 1]]), 1, "needs `positions` .* Received: None"),
        (cloud(np.eye(5)), 1, r"needs `positions` .* Received: \(5, 5\)"),
        (lump(), 163, "at most the number of nodes, 162"),
        (lump(), 0, "`modes` must be an integer"),
        (extended(lump(), np.eye(3)), 163, "on the surface, 162 of the 165 nodes"),
        (gdl.Graph.from_mesh(np.ones((3, 3)), [[0, 1, 2]]), 1, "has no area"),
        (gdl.Graph.from_mesh(np.eye(3), [[0, 1, 1]]), 1, "has no area"),
        (cloud(np.ones((50, 3))), 1, "50 points span no surface"),
        (cloud(np.outer(np.arange(50), [1, 2, 3])), 1, "50 points span no surface"),
    ],
)
def test_what_is_no_surface_is_refused(graph, modes, message):
    with pytest.raises(ValueError, match=message):
        gdl.surface_spectrum(graph, modes)
