import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.files.writers import area_vectors, links, ply_of

XYZ = ["float x", "float y", "float z"]
POINTS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 2, 0]]
FACE = ["list uchar int vertex_indices"]


@pytest.fixture(params=["ascii", "binary_little_endian", "binary_big_endian"])
def ply(request):
    return functools.partial(ply_of, request.param, vertex=(XYZ, POINTS))


def test_an_empty_element_needs_no_property(read, ply):
    camera = (["float view_px", "int viewportx"], [[0.5, 640]])
    assert read("ply", ply(face=([], []), camera=camera)).positions.tolist() == POINTS


@pytest.mark.parametrize(
    "edge",
    [
        (["int vertex1", "int vertex2", "uchar red"], [[0, 1, 9], [4, 1, 9]]),
        (["uchar red", "uint vertex2", "ushort vertex1"], [[9, 0, 1], [9, 4, 1]]),
        (FACE, [[[0, 1, 4]]]),
    ],
)
def test_edges_go_both_ways(read, ply, edge):
    graph = read("ply", ply(edge=edge, face=(FACE, [[[2, 3]], [[]]])))
    assert links(graph) == [(0, 1), (1, 4), (2, 3)]


def test_strips_become_triangles_of_one_sense(read, ply):
    strips = (
        ["list int int vertex_indices"],
        [[[0, 1, 2, 3, 3, -1, 2, 3, 4]], [[0, 1]]],
    )
    graph = read("ply", ply(tristrips=strips))
    assert graph.faces.tolist() == [[0, 1, 2], [2, 1, 3], [2, 3, 4]]
    assert (area_vectors(graph)[:, 2] > 0).all()


def test_elements_and_properties_come_in_any_order(read):
    vertex = (
        ["list uchar int seen", *XYZ[::-1]],
        [[[7] * n, 0, n, n * n] for n in range(3)],
    )
    for encoding in ("ascii", "binary_big_endian"):
        graph = read("ply", ply_of(encoding, face=(FACE, [[[2, 0, 1]]]), vertex=vertex))
        assert graph.positions.tolist() == [[0, 0, 0], [1, 1, 0], [4, 2, 0]]
        assert graph.faces.tolist() == [[2, 0, 1]]


def test_lists_that_differ_are_found_though_their_total_is_regular(read, ply):
    faces = [[[0, 1, 3, 2]], [[2, 3, 4]], [[0, 1, 3, 4, 2]]]
    assert area_vectors(read("ply", ply(face=(FACE, faces))))[:, 2].sum() == 3


def test_attributes_keep_their_types_and_become_identifiers(read, ply):
    more = ["uint part", "float scalar-field", "list uchar double uv", "int nodes"]
    vertex = (XYZ + more, [[0, 0, 0, 2**32 - 1, 0.1, [0.1, 0.2], 0]])
    graph = read(
        "ply",
        ply(vertex=vertex),
        ["part", "scalar-field", "uv"],
        node_data={"own": [1]},
    )
    assert {name: (a.dtype, a.tolist()) for name, a in graph.node_data.items()} == {
        "part": (np.uint32, [2**32 - 1]),
        "scalar_field": (np.float32, [np.float32(0.1)]),
        "uv": (np.float64, [[0.1, 0.2]]),
        "own": (np.int64, [1]),
    }
    with pytest.raises(ValueError, match=r"no attribute 'normals'.* 'z', 'part', 'sca"):
        read("ply", ply(vertex=vertex), "normals")


@pytest.mark.parametrize(
    "kind, level",
    [
        ("uchar", 51),
        ("ushort", 13107),
        ("float", 0.2),
        ("float", 51),
        ("uchar", 1),
        ("ushort", 51),
    ],
)
def test_colours_are_fractions(read, ply, kind, level):
    channels = [f"{kind} {name}" for name in ("red", "green", "blue")]
    graph = read(
        "ply", ply(vertex=(XYZ + channels, [[0, 0, 0, level, 0, 0]])), ["colors"]
    )
    expected = 1 / 255 if level == 1 else 0.2
    assert graph.node_data["colors"][0] == pytest.approx([expected, 0, 0])


def test_text_is_narrowed_only_if_no_digit_is_lost(read):
    points = [[0.1, 500000.25, 5400000.1], [-86.01312256, 0.001, 5400000.2]]
    graph = read("ply", ply_of("ascii", vertex=(XYZ, points)))
    assert_array_equal(graph.positions[:, :2], np.float32(points)[:, :2])
    assert graph.positions[:, 2].tolist() == [5400000.1, 5400000.2]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_binary_data_may_begin_with_a_line_end(read, end):
    vertex = (["uchar x", "uchar y", "uchar z"], [[10, 13, 10]])
    contents = ply_of("binary_little_endian", vertex=vertex)
    header = contents[:-3].replace(b"element", b"comment end_header \x85#\nelement")
    graph = read("ply", b"\xef\xbb\xbf" + header.replace(b"\n", end) + contents[-3:])
    assert graph.positions.tolist() == [[10, 13, 10]]


def test_a_blank_line_before_binary_data_doesnt_shift_it(read):
    contents = ply_of("binary_little_endian", vertex=(XYZ, POINTS))
    with pytest.raises(ValueError, match="1 bytes more"):
        read("ply", contents.replace(b"end_header\n", b"end_header\n\n"))


def test_an_unknown_element_gets_a_warning(read, ply):
    with pytest.warns(UserWarning, match="`sensor` is left out") as caught:
        assert read("ply", ply(sensor=(["float gain"], [[1]]))).num_nodes == 5
    assert "conftest" in caught[0].filename


@pytest.mark.parametrize(
    "elements, cause",
    [
        ({"face": (["list uchar int corners"], [[[0, 1, 2]]])}, "properties corners"),
        ({"tetra": (FACE, [[[0, 1, 2, 3]]])}, "element `tetra`"),
        ({"edge": (["int a", "int b"], [[0, 1]])}, "has a, b"),
        ({"edge": (["int vertex1", "int vertex2"], [[0, 5]])}, "Edge 0 has node 5"),
        (
            {"face": (["list uchar float vertex_index"], [[[0, 1, 2.5]]])},
            "whole number",
        ),
        ({"vertex": (XYZ[:2], [[0, 0]])}, "no `z`, only x, y"),
        ({"vertex": (XYZ + XYZ, [[0] * 6])}, "`x` twice"),
        ({"Vertex": (XYZ, POINTS)}, "`vertex` twice"),
    ],
)
def test_what_cant_be_read_is_named(read, ply, elements, cause):
    with pytest.raises(ValueError, match=cause):
        read("ply", ply(**elements))


def test_rows_past_the_headers_count_are_refused(read, ply):
    contents = ply()
    contents = contents.encode() if isinstance(contents, str) else contents
    with pytest.raises(ValueError, match=r"more than (the|its) header"):
        read("ply", contents.replace(b"vertex 5", b"vertex 4"))


def test_a_fraction_is_never_cut_to_a_declared_integer(read):
    with pytest.raises(ValueError, match=r"`x` must be a whole number .* not 0.5"):
        read("ply", ply_of("ascii", vertex=(["int x", *XYZ[1:]], [[0.5, 0, 0]])))
