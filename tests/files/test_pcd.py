import struct
import sys

import numpy as np
import pytest

HEADER = (
    "FIELDS x y z {}\nSIZE 4 4 4 {}\nTYPE F F F {}\nCOUNT 1 1 1 {}\nWIDTH 2\nDATA {}\n"
)
POINTS = np.float32([[1, 2, 3], [4, 5, 6]])


def test_padding_is_passed_over(read):
    rows = [struct.pack("<3f4xH", *point, 7 + n) for n, point in enumerate(POINTS)]
    header = HEADER.format("_ ring", "1 2", "U U", "4 1", "binary").encode()
    graph = read("pcd", header + b"".join(rows) + bytes(100), ["ring"])
    assert graph.positions.tolist() == POINTS.tolist()
    assert graph.node_data["ring"].tolist() == [7, 8]


def test_padding_may_have_no_bytes(read):
    parts = ("_ intensity _ ring _", "1 4 1 2 1", "U F U U U", "4 1 0 1 10", "binary")
    rows = [struct.pack("<3f4xfH10x", *p, n / 2, 7 + n) for n, p in enumerate(POINTS)]
    contents = HEADER.format(*parts).encode() + b"".join(rows)
    graph = read("pcd", contents, ["intensity", "ring"])
    assert graph.positions.tolist() == POINTS.tolist()
    assert graph.node_data["intensity"].tolist() == [0, 0.5]
    assert graph.node_data["ring"].tolist() == [7, 8]


def test_a_hash_may_stand_in_a_fields_name(read):
    contents = HEADER.format("ring#", 1, "U", 1, "ascii") + "1 2 3 7\n4 5 6 8\n"
    graph = read("pcd", f"# .PCD v0.7\n{contents}", ["ring#"])
    assert graph.node_data["ring_"].tolist() == [7, 8]


def test_a_compressed_field_has_each_points_values_together(read):
    data = POINTS.T.tobytes() + bytes([1, 2, 3, 4, 5, 6])
    header = HEADER.format("histogram", 1, "U", 3, "binary_compressed").encode()
    literal = struct.pack("<IIB", len(data) + 1, len(data), len(data) - 1) + data
    graph = read("pcd", header + literal, ["histogram"])
    assert graph.positions.tolist() == POINTS.tolist()
    assert graph.node_data["histogram"].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("kind", "UF")
def test_a_colour_may_be_printed_as_an_integer(read, kind):
    rows = f"1 2 3 {0xFFFF0000}\n4 5 6 {0xFF0000FF}\n"
    graph = read("pcd", HEADER.format("rgb", 4, kind, 1, "ascii") + rows, ["colors"])
    assert graph.node_data["colors"].tolist() == [[1, 0, 0], [0, 0, 1]]


def test_text_that_is_called_float_keeps_its_digits(read):
    rows = "500000 5400000.1 0\n500000 5400000.2 0\n"
    graph = read("pcd", HEADER.format("", "", "", "", "ascii") + rows)
    assert graph.positions[:, 1].tolist() == [5400000.1, 5400000.2]


@pytest.mark.parametrize(
    "parts, body, cause",
    [
        (("", "", "", "", "ascii"), b"1 2 3\n" * 3, "more than the header"),
        (("", "", "", "", "ascii"), b"1 2 3 4\n5 6\n", "point 0 has 4 numbers"),
        (("", "", "", "", "binary"), POINTS.tobytes() * 2, "more points"),
        (("", "", "", "", "zipped"), b"", "DATA"),
        (("a", "", "F", 1, "ascii"), b"", "for each of its FIELDS"),
        (("a", 3, "F", 1, "ascii"), b"", "bad SIZE"),
        (("x", 4, "F", 1, "ascii"), b"", "a field twice"),
        (("a", 4, "F", 10**9, "binary"), b"", "more than 16,384 values"),
        (("", "", "", "\nPOINTS 3", "ascii"), b"", "WIDTH times HEIGHT"),
    ],
)
def test_what_cant_be_read_is_named(read, parts, body, cause):
    with pytest.raises(ValueError, match=cause):
        read("pcd", HEADER.format(*parts).encode() + body)


def test_the_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypcd4", None)
    with pytest.raises(ImportError, match=r'pip install "pypcd4"$'):
        read("pcd", HEADER)
