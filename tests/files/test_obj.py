import pytest
from numpy.testing import assert_allclose

from keras_gdl.files import text
from tests.files.writers import links

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"


@pytest.mark.parametrize(
    "first", ["# saved in D:\\meshes\\", "mtllib D:\\meshes\\", "o a\\", "g a \\\n b c"]
)
def test_a_backslash_swallows_no_vertex(read, first):
    graph = read("obj", f"{first}\n{SQUARE}f 1 2 3\n")
    assert graph.num_nodes == 4 and graph.faces.tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("block", [1, 1000])
def test_a_statement_may_continue(read, monkeypatch, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    graph = read("obj", f"{SQUARE}v 5\\\n6 \\ \r\n7\nf \\\n\n# a\n1 2\\\n-1 \\\nvt 0 0")
    assert graph.positions[4].tolist() == [5, 6, 7]
    assert graph.faces.tolist() == [[0, 1, 4]]


@pytest.mark.parametrize(
    "lines, expected",
    [
        ("l 1 2 3", [(0, 1), (1, 2)]),
        ("l 1/1 -1/2\nl 2 3 3", [(0, 3), (1, 2)]),
        ("f 1 2", [(0, 1)]),
        ("fo 1 2 3\nf 3 4\nl 1 2\np 4", [(0, 1), (0, 2), (1, 2), (2, 3)]),
    ],
)
def test_lines_become_edges(read, lines, expected):
    assert links(read("obj", SQUARE + lines)) == expected


def test_joined_files_keep_their_first_vertices(read):
    part = f"\ufeff{SQUARE}f -4 -3 -2\n"
    assert read("obj", part + part).faces.tolist() == [[0, 1, 2], [4, 5, 6]]


def test_normals_follow_the_faces_and_are_averaged_on_a_crease(read):
    normals = "vn 1 0 0\nvn 0 0 2\nvn 0 2 0\n"
    faces = "f 1//2 2/7/2 3//-2\nf 1//3 3/1 2\n"
    graph = read("obj", SQUARE + normals + faces, ["normals"])
    expected = [[0, 0.5**0.5, 0.5**0.5], [0, 0, 2], [0, 0, 2], [0, 0, 0]]
    assert_allclose(graph.node_data["normals"], expected)


def test_a_clouds_normals_go_by_order(read):
    graph = read("obj", "v 0 0 0\nvn 0 1 0\nv 1 1 1 0.5\nvn 1 0 0\n", ["normals"])
    assert graph.positions.tolist() == [[0, 0, 0], [1, 1, 1]]
    assert graph.node_data["normals"].tolist() == [[0, 1, 0], [1, 0, 0]]


def test_bad_normals_matter_only_if_they_are_asked_for(read):
    contents = f"{SQUARE}vn 0 0 1\nf 1//1 2//1 3//5\n"
    assert len(read("obj", contents).faces) == 1
    with pytest.raises(ValueError, match="normal that isn't among its 1"):
        read("obj", contents, ["normals"])


@pytest.mark.parametrize("word", ["1.#QNAN", "-1.#IND00", "1.#INF", "-nan(ind)"])
def test_microsofts_nan_is_no_comment(read, word):
    assert read("obj", f"{SQUARE}v 0 0 {word}\n", drop_invalid=True).num_nodes == 4


def test_an_unknown_statement_gets_a_warning(read):
    with pytest.warns(UserWarning, match="no statement 'crease'") as caught:
        assert read("obj", f"{SQUARE}crease 1 2\n").num_nodes == 4
    assert "conftest" in caught[0].filename


@pytest.mark.parametrize(
    "line, cause",
    [
        (
            "cstype bspline\nsurf 0 1 0 1 1 2 3 4",
            "line 5: 'cstype bspline' begins a free",
        ),
        ("curv 0 1 1 2 3", "free-form"),
        ("call other.obj", "includes another file"),
        ("V 1 2 3", "damaged"),
        ("v1 2 3", "damaged"),
        ("f 1 2 3\n4", "line 6: '4' is damaged"),
        ("v 1 2 3 v 4 5 6", "line 5: .* no number"),
        ("v 1 2", "cut short"),
        ("v 1,5 2 3", "Decimals take a point"),
        ("f 1 2 3.5", "whole number"),
        ("f 1\\1 2\\2 3\\3", "line 5: .* no number"),
        ("f 1 2 /3", "line 5: .* no number"),
        ("f 1/1 2/a 3", "line 5: .* no number"),
        ("f 1 2 -5", "before vertex 1"),
        ("l 1 9", "a line has vertex 9"),
        ("f 1 2 4294967297", "vertex 4294967297"),
        ("\0\0\0\0 1 1\nv 1 1 1", "zero bytes"),
    ],
)
def test_what_cant_be_read_is_named(read, line, cause):
    with pytest.raises(ValueError, match=cause):
        read("obj", f"{SQUARE}{line}\n")
