import pytest


@pytest.mark.parametrize(
    "contents",
    [
        "1.5 2 3\n4 5 6",
        "1.5,2,3\n4,5,6\n,,\n",
        "1.5, 2, 3,\n4, 5, 6,\n",
        '"1.5","2","3"\n"4","5","6"\n',
        "1.5\t\t2 3\n\t4\t5\t6\n",
        "1.5\t2\t3\t\n4\t5\t6\t\n",
        "1.5 2 3 9 9 tree\n4 5 6 9 9 road\n",
        '1.5,2,3,"oak, old"\n4,5,6,\n',
        "1,5;2;3\n4;5,0;6\n",
        "1.5,\t2,\t3\n4,\t5,\t6\n",
        "# id x y z\n7,1.5,2,3\n8,4,5,6\n",
        "# z is up, not y or x\n1.5 2 3 0\n4 5 6 0\n",
        "2\n1.5 2 3\n4 5 6\n",
        "//X Y Z\n2\n1.5 2 3\n4 5 6\n",
        "easting northing height\n1.5 2 3\n4 5 6\n",
        "id;Z (m);X (m);Y (m);a note\n7;3;1.5;2;\n8;6;4;5;two words\n",
        ",x,y,z\n0,1.5,2,3\n1,4,5,6\n",
        "z\tnote\tx\ty\n3\t\t1.5\t2\n6\t\t4\t5\n",
        "x,y,z,intensity\n1.5,2,3,7\n4,5,6,\n",
    ],
)
def test_the_usual_habits_are_read(read, contents):
    assert read("xyz", contents).positions.tolist() == [[1.5, 2, 3], [4, 5, 6]]


def test_columns_without_a_header_go_by_number_or_by_the_users_word(read):
    graph = read("xyz", "1 2 3 0 1 0\n4 5 6 0.6 0 -0.8\n", ["normals", "column_5"])
    assert graph.node_data["normals"].tolist() == [[0, 1, 0], [0.6, 0, -0.8]]
    assert graph.node_data["column_5"].tolist() == [1, 0]
    colored = "1 2 3 255 0 0\n"
    assert read("xyz", colored, ["colors"]).node_data["colors"].tolist() == [[1, 0, 0]]
    with pytest.raises(ValueError, match="no attribute 'normals'"):
        read("xyz", colored, ["normals"])


@pytest.mark.parametrize(
    "contents, cause",
    [
        ("1,5 2,5 3,5\n", "line 1: .* Decimals take a point"),
        ("1,500;2.5;3\n", "Decimals take a point"),
        ("1,5\t2,5\t3,5\n", "Decimals take a point"),
        ("1 2 3\n\n4 5\n", "line 3: '4 5' has 2 columns, not 3"),
        ("1 2 3\n4 5 6 7\n", "has 4 columns, not 3"),
        ("1,2,3,4\n1,,3,4\n", "nan .* in row 1"),
        ("1 2 3\n1 two 3\n", "line 2: .* no number"),
        ("1 2\n3 4\n", "fewer than 3 columns"),
        ("id e n h\n1 2 3 4\n", "must name each of the 4 columns"),
        ("x y z\n1 2 3 4\n", "must name each of the 4 columns"),
        ("y x h\n1 2 3\n", "must name each of the 3 columns"),
        ("−1 2 3\n4 5 6\n", "header row '−1 2 3'"),
        ("x y z x\n1 2 3 4\n", "a name twice"),
        ("3\n1 2 3\n", "promises 3 points, and 1 follow"),
        ("2\nhydrogen\nH 0 0 0\nH 0 0 0.74\n", "molecule"),
        ('1,2,3,"a\n4,5,6,b"\n', "line 1"),
    ],
)
def test_what_cant_be_read_is_named(read, contents, cause):
    with pytest.raises(ValueError, match=cause):
        read("xyz", contents)
