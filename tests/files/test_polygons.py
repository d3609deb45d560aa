import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from keras_gdl.files import polygons
from tests.files.writers import area_vectors, counted, links, ply_of, rows

L_SHAPE = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)]
DART = [(0, 0), (2, 1), (4, 0), (2, 3)]
COMB = [(0, 0), (2, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2), (0, 1)]


def files(points, faces):
    lines = "".join(f"f {' '.join(str(n + 1) for n in face)}\n" for face in faces)
    yield "obj", rows(points, prefix="v ") + lines
    yield "off", f"OFF\n{len(points)} {len(faces)} 0\n{rows(points)}{counted(faces)}"
    vertex = (["double x", "double y", "double z"], np.asarray(points).tolist())
    face = (["list int int vertex_indices"], [[face] for face in faces])
    yield "ply", ply_of("binary_little_endian", vertex=vertex, face=face)


def check_cover(read, outline, rotation, scale=1):
    """Triangles of the polygon's sense and total area can't overlap or stick out."""
    x, y = np.transpose(outline)
    area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
    points = rotation.apply(np.pad(outline, [(0, 0), (0, 1)]) + 10) * scale
    for kind, contents in files(points, [list(range(len(x)))]):
        graph = read(kind, contents)
        areas = area_vectors(graph) @ rotation.apply([0, 0, 1]) / scale**2 / area
        assert areas.min() > -1e-9 and areas.sum() == pytest.approx(1)
        sides = {tuple(sorted((n, (n + 1) % len(x)))) for n in range(len(x))}
        assert sides <= set(links(graph))


@pytest.mark.parametrize("outline", [L_SHAPE, DART, COMB])
def test_a_concave_face_is_covered_from_any_corner_in_either_sense(read, outline):
    for start in range(len(outline)):
        turned = np.roll(outline, -start, axis=0)
        check_cover(read, turned, Rotation.identity())
        check_cover(read, turned[::-1], Rotation.random(rng=start))


def test_random_polygons_are_covered_at_any_scale(read):
    random = np.random.default_rng(0)
    for size in [*range(4, 30), 300]:
        angles = (np.arange(size) + random.uniform(0, 0.9, size)) * 2 * np.pi / size
        points = random.uniform(0.05, 1, size) * np.exp(1j * angles)
        outline = np.stack([points.real, points.imag], axis=1)
        check_cover(
            read, outline, Rotation.random(rng=size), 10.0 ** random.integers(-70, 70)
        )


def test_convex_faces_split_as_in_the_first_release(read):
    points = [(n, n * n, 0) for n in range(5)]
    quad, other = [[0, 1, 2], [2, 3, 0]], [[1, 2, 3], [3, 4, 1]]
    triangle, pentagon = [[0, 2, 4]], [[0, 1, 2], [0, 2, 3], [0, 3, 4]]
    halves = [quad[0], other[0], quad[1], other[1]]
    faces = [[0, 1, 2, 3, 4], [0, 1, 2, 3], [0, 2, 4], [1, 2, 3, 4]]
    for kind, contents in files(points, faces):
        in_order = pentagon + quad + triangle + other
        expected = in_order if kind == "obj" else triangle + halves + pentagon
        assert read(kind, contents).faces.tolist() == expected
    for kind, contents in files(points, faces[1::2]):
        assert read(kind, contents).faces.tolist() == halves


def test_a_warped_quad_keeps_its_first_diagonal(read):
    points = [(0, 0, 0), (2, 0.1, 0.5), (4, 0, 0), (2, 3, 0)]
    assert (0, 2) in links(read(*next(files(points, [[0, 1, 2, 3]]))))


def test_a_concave_face_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(polygons, "MAX_CONCAVE_CORNERS", 9)
    with pytest.raises(ValueError, match="concave face of 10 corners"):
        check_cover(read, COMB, Rotation.identity())
