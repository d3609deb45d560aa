import numpy as np
import pytest
from numpy.testing import assert_array_equal

POINTS = [[1.5, 2, 3], [4, 5, 6]]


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
        "1,5 2,0 3,0\n4 5 6\n",
        "1,5\t2\t3\n4\t5\t6\n",
        "x;y;z;day\n1,5;2;3;1.2.2024\n4;5;6;2.2.2024\n",
        "Site 7, north\n,,\nx,y,z\n1.5,2,3\n4,5,6\n# end\n",
        "#offset 10 20 30 m\n#by hand\n1.5 2 3\n4 5 6\n",
        "# x east, y north, z up\n1.5 2 3 0 0 1\n4 5 6 0 0 1\n",
        "# x y z\n1.5 2 3 0 0\n4 5 6 0 0\n",
        "colour,x,y,z\n#ff0000,1.5,2,3\n#00ff00,4,5,6\n",
        "colour,x,y,z\n#ff0000,1.5,2,3\nred,4,5,6\n",
        'x,y,z,note,day\n1.5,2,3,"two\nlines",1\n4,5,6,,2\n',
        "x,y,z,450,550,650\n1.5,2,3,0,0,0\n4,5,6,0,0,0\n",
        'x,y,z,a,a,note\n1.5,2,3,1,1,"two\nlines"\n4,5,6,#N/A,?,5" pipe\n',
    ],
)
def test_the_usual_habits_are_read(read, contents):
    assert read("xyz", contents).positions.tolist() == POINTS


@pytest.mark.parametrize("kind", ["txt", "csv", "tsv", "asc", "pts"])
def test_a_table_may_have_other_extensions(read, kind):
    for contents in ("2\n1.5 2 3 9\n4 5 6 9\n", "1\n1.5 2 3\n1\n4 5 6\n"):
        assert read(kind, contents).positions.tolist() == POINTS


@pytest.mark.parametrize("separator", " ,;\t")
@pytest.mark.parametrize(
    "header, order",
    [
        ("# z y x", "zyx"),
        ("#z y x", "zyx"),
        ("# Columns: z y x\n# in metres", "zyx"),
        ("# gps time,x,y,z", "txyz"),
        ("# t [s], x [m], y [m], z [m]", "txyz"),
        ("# t [s] x [m] y [m] z [m]", "txyz"),
        ("#,x,y,z", "txyz"),
        ("Easting,Northing,Elevation,Class", "xyzt"),
        ("Northing,Easting,Elevation", "yxz"),
        ("P,N,E,Z", "tyxz"),
        ("lat,lon,alt", "yxz"),
        ("lat,z,y,x", "tzyx"),
        ("pos_z,pos_y,pos_x", "zyx"),
        ('"Points:0","Points:1","Points:2"', "xyz"),
        ('"Normals:0","Points:0","Points:1","Points:2"', "txyz"),
    ],
)
def test_a_header_picks_the_columns(read, header, order, separator):
    points = [dict(zip("xyzt", [*point, 9], strict=True)) for point in POINTS]
    rows = [separator.join(str(point[name]) for name in order) for point in points]
    assert read("csv", "\n".join([header, *rows])).positions.tolist() == POINTS


@pytest.mark.parametrize("separator", ",;\t")
def test_a_blank_label_is_nan_and_text_matters_only_if_asked_for(read, separator):
    contents = "x,y,z,part,kind,size\n1.5,2,3,,oak,1\n4,5,6,7,2,big\n"
    contents = contents.replace(",", separator)
    assert_array_equal(read("csv", contents, ["part"]).node_data["part"], [np.nan, 7])
    for name, line in (("kind", 2), ("size", 3)):
        with pytest.raises(ValueError, match=f"line {line}: .* text in .*'{name}'"):
            read("csv", contents, [name])


@pytest.mark.parametrize(
    "contents, cause",
    [
        ("x,y,z,a,a\n1,2,3,4,5\n", "'a' twice"),
        ("x;y;z;a\n1,5;2;3;1.200\n", "decimals or thousands"),
        ('x,y,z,a\n1,2,3,"1,200"\n', "decimals or thousands"),
    ],
)
def test_an_ambiguous_attribute_is_refused(read, contents, cause):
    assert read("csv", contents).num_nodes == 1
    with pytest.raises(ValueError, match=cause):
        read("csv", contents, ["a"])


def test_a_name_may_be_in_another_case(read):
    graph = read("csv", "X,Y,Z,LABEL,a,A\n1,2,3,4,5,6\n", ["label", "a", "A"])
    data = {name: values.tolist() for name, values in graph.node_data.items()}
    assert data == {"label": [4], "a": [5], "A": [6]}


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
        ("1,500 2,500 3\n", "line 1: .* Decimals take a point"),
        ("1,2,3\n#N/A,5,6\n", "line 2: '#N/A,5,6' has text"),
        ("#N/A,5,6\n1,2,3\n", "line 1: '#N/A,5,6' has text"),
        ("x y z\n#N/A #N/A #N/A\n1 2 3\n", "line 2: .* has text"),
        ("NA,NA,NA\n1,2,3\n", "line 1: .* has text"),
        ("# gps time x y z\n1 2 3 4\n", "must name each of the 4 columns"),
        ("# id x y depth\n1 2 3 4\n", "must name each of the 4 columns"),
        ("id,x,y,z\n1,1,2,3\nTotal,1,2,3\n", "line 3: .* is no point"),
        ("pz,py,px\n1,2,3\n", "must name each of the 3 columns"),
        ("ncols 3\nnrows 1\n1 2 3\n", "line 1: 'ncols 3' has 2 columns"),
        ("1,500;2.5;3\n", "Decimals take a point"),
        ("1 2 3\n\n4 5\n", "line 3: '4 5' has 2 columns, not 3"),
        ("1 2 3\n4 5 6 7\n", "has 4 columns, not 3"),
        ("1,2,3,4\n1,,3,4\n", "nan .* in row 1"),
        ("1 2 3\n1 two 3\n", "line 2: .* no number"),
        ("1 2\n3 4\n", "no row has 3 or more numbers"),
        ("id a b c\n1 2 3 4\n", "must name each of the 4 columns"),
        ("x y z\n1 2 3 4\n", "must name each of the 4 columns"),
        ("y x depth\n1 2 3\n", "must name each of the 3 columns"),
        ("−1 2 3\n4 5 6\n", "line 1: '−1 2 3' has text"),
        ("x y z x\n1 2 3 4\n", "x, y and z once"),
        ("3\n1 2 3\n", "promises 3 points, and 1 follow"),
        ("2\nhydrogen\nH 0 0 0\nH 0 0 0.74\n", "molecule"),
        ('1,2,3,"a\n4,5,6,b"\n', "line 2: .* quotes"),
    ],
)
def test_what_cant_be_read_is_named(read, contents, cause):
    with pytest.raises(ValueError, match=cause):
        read("xyz", contents)
