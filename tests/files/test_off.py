import pytest

from tests.files.writers import links

ROWS = "0 0 0\n2 0 0\n3 1 0\n1 2 0\n-1 1 0\n"


@pytest.mark.parametrize(
    "header",
    ["OFF\n5 2 0", "OFF 5 2", "OFF5 2 7", "5 2 0", "OFF\n5\n2 0", "OFF\n5\n2\n0"],
)
def test_a_pentagon_and_a_triangle_make_four_triangles(read, header):
    graph = read("off", f"{header}\n{ROWS}5 0 1 2 3 4 255 0 0\n3 0 1 2\n")
    assert graph.faces.tolist() == [[0, 1, 2], [0, 1, 2], [0, 2, 3], [0, 3, 4]]


@pytest.mark.parametrize(
    "header, row, position, data",
    [
        ("4OFF", "2 4 6 2", [1, 2, 3], {}),
        ("nOFF 2", "1 2", [1, 2], {}),
        ("4nOFF\n4", "2 4 6 8 2", [1, 2, 3, 4], {}),
        ("NOFF", "1 2 3 0 1 0", [1, 2, 3], {"normals": [0, 1, 0]}),
        ("COFF", "1 2 3 1 0.5 0", [1, 2, 3], {"colors": [1, 0.5, 0]}),
        ("STCOFF", "1 2 3 255 0 255 255 7 7", [1, 2, 3], {"colors": [1, 0, 1]}),
        ("NCOFF", "1 2 3 0 1 0 0 0 255", [1, 2, 3], {"colors": [0, 0, 1]}),
    ],
)
def test_the_prefixes_say_what_a_row_holds(read, header, row, position, data):
    graph = read("off", f"{header}\n1 0 0\n{row}\n", list(data))
    assert graph.positions.tolist() == [position]
    assert {name: array[0].tolist() for name, array in graph.node_data.items()} == data


@pytest.mark.parametrize("rows", [ROWS, ROWS.replace(" ", "\n")])
@pytest.mark.parametrize(
    "faces",
    ["3\n0\n1\n2\n3\n2\n3\n4\n", "3 0\n1 2 255 0 0\n3 2 3 4", "3 0 1 2\n3\n2 3 4"],
)
def test_a_vertex_or_a_face_may_take_several_lines(read, rows, faces):
    graph = read("off", f"OFF\n5 2 0\n{rows}{faces}")
    assert graph.positions[:, 0].tolist() == [0, 2, 3, 1, -1]
    assert graph.faces.tolist() == [[0, 1, 2], [2, 3, 4]]


def test_short_faces_and_listed_edges_become_edges(read):
    graph = read("off", f"OFF\n5 2 1\n{ROWS}2 0 4\n1 3\n1 2\n")
    assert links(graph) == [(0, 4), (1, 2)] and len(graph.faces) == 0


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"OFF BINARY\n\0\0\0\5", "BINARY OFF"),
        (f"OFF\n5 1 0\n{ROWS}3 0 1 2\n3 0 2 3\n", "1 lines more than the header"),
        (f"OFF\n6 0 0\n{ROWS}3 0 1 2\n", "vertex 5 has 4 numbers"),
        (f"OFF\n5 1 0\n{ROWS}3 0 1 2 3 0 2 3 4\n", "more than a face"),
        (f"OFF\n5 1 0\n{ROWS}3 0 1 -1\n", "Face 0 has node -1"),
        (f"OFF\n5 1 0\n{ROWS}3 0 1 2.5\n", "whole number"),
        (f"OFF\n5 1 0\n{ROWS}4 0 1\n2\n", "face 0 is cut short"),
        (f"OFF\n5 2 0\n{ROWS}4 0 1 2\n3 0 1 2\n", "promises 2 faces, and 1 follow"),
        ("COFF\n2 0 0\n7\n1 2 3 0 0 0\n4 5 6 0 0 0\n", "vertex 1 has 6 numbers"),
        (f"OFF\n-5 0 0\n{ROWS}", "'-5' as the number of vertices"),
    ],
)
def test_what_cant_be_read_is_named(read, contents, cause):
    with pytest.raises(ValueError, match=cause):
        read("off", contents)
