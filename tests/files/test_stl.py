import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_gdl.files import welding
from tests.files.writers import binary_stl, text_stl

SQUARE = np.array(
    [[[0, 0, 0], [1, 0, 0], [1, 1, 0]], [[0, -0.0, 0], [1, 1, 0], [0, 1, 0]]]
)
FACES = [[0, 1, 2], [0, 2, 3]]
each_encoding = pytest.mark.parametrize("stl", [text_stl, binary_stl])


@each_encoding
@pytest.mark.parametrize("scale", [1e-30, 2e-9, 1, 1e12, 1e30])
def test_corners_merge_alike_at_any_scale(read, stl, scale):
    noisy = SQUARE.copy()
    noisy[1, 0, 2] = 1e-16
    for corners in (SQUARE, noisy):
        assert read("stl", stl(corners * scale)).faces.tolist() == FACES


@each_encoding
def test_a_tiny_face_survives_beside_a_huge_one(read, stl):
    assert read("stl", stl([SQUARE[0] * 1e-9, SQUARE[0] * 1e9 + 1e9])).num_nodes == 6


@each_encoding
def test_a_face_that_isnt_finite_can_be_dropped(read, stl):
    corners = [*SQUARE, [[0, 0, 0], [1, 0, 0], [np.nan, 0, 0]]]
    graph = read("stl", stl(corners), drop_invalid=True)
    assert graph.num_nodes == 4 and graph.faces.tolist() == FACES


def test_corners_that_share_a_hash_stay_apart(read, monkeypatch):
    corners = np.random.default_rng(0).integers(0, 4, (50, 3, 3))
    expected = read("stl", binary_stl(corners))
    monkeypatch.setattr(welding, "_ODD", np.uint64(0))
    graph = read("stl", binary_stl(corners))
    assert_array_equal(graph.positions[graph.faces], corners)
    assert_array_equal(graph.faces, expected.faces)


def test_every_solid_counts_in_either_case(read):
    contents = text_stl(SQUARE[:1]).replace("part", "vertex 1 2 3")
    assert read("stl", contents + text_stl(SQUARE[1:]).upper()).faces.tolist() == FACES


def test_a_loop_of_four_corners_is_a_quad(read):
    graph = read("stl", text_stl([[*SQUARE[0], [0, 1, 0]]]))
    assert graph.faces.tolist() == [[0, 1, 2], [2, 3, 0]]


@pytest.mark.parametrize(
    "contents, cause",
    [
        (binary_stl(SQUARE[:1]) + binary_stl(SQUARE)[84:], "promises 1 .* holds 3"),
        (binary_stl([]) + binary_stl(SQUARE)[84:], "promises 0 .* holds 2"),
        (text_stl([SQUARE[0, :2], SQUARE[1]]), "facet 0 has fewer than 3"),
        (text_stl(SQUARE).replace("loop\n  v", "loop v"), "line 3: .* no statement"),
        (text_stl(SQUARE).replace("0.0\n", "\n", 1), "line 4: .* three numbers"),
        (text_stl(SQUARE).replace("\n", " ") + "\n" + text_stl(SQUARE), "line 1: "),
    ],
)
def test_what_cant_be_read_is_named(read, contents, cause):
    with pytest.raises(ValueError, match=cause):
        read("stl", contents)
