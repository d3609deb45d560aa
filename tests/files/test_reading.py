import struct

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_array_equal

# Not in sorted order, and the last vertex is in no face.
POSITIONS = [[1, 0, 0], [0, 0, 0], [0, 1.5, 0], [1, 1, 2], [9, 9, 9]]
FACES = [[0, 1, 2], [0, 2, 3]]
ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in POSITIONS)
VERTICES = "".join(f"v {row}\n" for row in ROWS.splitlines())
PLY_HEADER = """ply
format {} 1.0
comment made in Zürich
element vertex 5
property float x
property float y
property float z
element face {}
property list uchar int vertex_indices
end_header
"""


def facet(face):
    corners = "".join("vertex {} {} {}\n".format(*POSITIONS[i]) for i in face)
    return f"facet normal 0 0 1\nouter loop\n{corners}endloop\nendfacet\n"


def binary_ply(faces):
    return (
        PLY_HEADER.format("binary_little_endian", len(faces)).encode()
        + np.array(POSITIONS, "<f4").tobytes()
        + b"".join(struct.pack(f"<B{len(f)}i", len(f), *f) for f in faces)
    )


MESH = trimesh.Trimesh(POSITIONS, FACES, process=False)
TEXTS = {
    "obj": f"{VERTICES}f 1 2 3\nf 1 3 4\n",
    "off": f"OFF\n5 2 0\n{ROWS}3 0 1 2\n3 0 2 3\n",
    "ply": f"{PLY_HEADER.format('ascii', 2)}{ROWS}3 0 1 2\n3 0 2 3\n",
    "stl": f"solid a\n{facet(FACES[0])}{facet(FACES[1])}endsolid a\n",
}
BINARIES = {
    "ply": binary_ply(FACES),
    "stl": b"solid" + MESH.export(file_type="stl")[5:],
    "glb": MESH.export(file_type="glb"),
}
FILES = [*((k, v.encode()) for k, v in TEXTS.items()), *BINARIES.items()]
FILE_IDS = [*TEXTS, *(f"binary {kind}" for kind in BINARIES)]


def check(graph, kind):
    assert graph.positions.tolist() == POSITIONS[: 4 if kind == "stl" else 5]
    assert graph.faces.tolist() == FACES
    assert len(graph.edges) == 10


@pytest.mark.parametrize("kind, contents", FILES, ids=FILE_IDS)
def test_vertices_keep_the_files_order(read, kind, contents):
    check(read(kind, contents), kind)
    check(read(kind.upper(), contents), kind)


@pytest.mark.parametrize("kind", TEXTS)
def test_tabs_part_words_too(read, kind):
    check(read(kind, TEXTS[kind].replace(" ", "\t").encode("latin-1")), kind)


def test_textures_materials_and_objects_dont_renumber_an_obj_file(read):
    first, last = VERTICES.split("v 1 1 2\n")
    text = (
        f"mtllib absent.mtl\no one\n{first}vt 0 0\nvt 1 1\nvn 0 0 1\nusemtl red\n"
        f"f -3/1/1 -2/1/1 -1/2/1\no two\nv 1 1 2 0.5 0.5 0.5\n{last}usemtl blue\n"
        "f 1/2 3/1 \\\n 4/2 # a comment\n"
    )
    check(read("obj", text), "obj")


def test_polygons_become_triangles(read):
    polygons = [[0, 1, 2, 3], [1, 2, 4]]
    rows = "4 0 1 2 3\n3 1 2 4\n"
    for kind, contents in [
        ("obj", f"{VERTICES}f 1 2 3 4\nf 2 3 5\n"),
        ("off", f"OFF5 2 0\n{ROWS}{rows}"),
        ("ply", f"{PLY_HEADER.format('ascii', 2)}{ROWS}{rows}"),
        ("ply", binary_ply(polygons)),
    ]:
        triangles = sorted(map(sorted, read(kind, contents).faces.tolist()))
        assert triangles == [[0, 1, 2], [0, 2, 3], [1, 2, 4]]


def test_a_point_cloud_has_no_edges(read):
    for kind, contents in [
        ("obj", VERTICES),
        ("off", f"OFF\n5 0 0\n{ROWS}"),
        ("ply", PLY_HEADER.format("ascii", 0) + ROWS),
        ("ply", binary_ply([])),
        ("glb", trimesh.PointCloud(POSITIONS).export(file_type="glb")),
    ]:
        graph = read(kind, contents)
        assert graph.positions.tolist() == POSITIONS and graph.edges.shape == (0, 2)


def test_the_parts_of_a_scene_are_joined_in_their_places(read):
    scene = trimesh.Scene(MESH)
    scene.add_geometry(
        MESH, transform=trimesh.transformations.translation_matrix([5, 0, 0])
    )
    graph = read("glb", scene.export(file_type="glb"))
    assert_array_equal(graph.positions, [*POSITIONS, *np.add(POSITIONS, [5, 0, 0])])
    assert_array_equal(graph.faces, [*FACES, *np.add(FACES, 5)])


@pytest.mark.parametrize("kind, contents", FILES[1:], ids=FILE_IDS[1:])
def test_a_file_cut_anywhere_is_refused(read, kind, contents):
    # The last bytes of a text STL file are the solid's name.
    for length in range(len(contents) - (3 if kind == "stl" else 1)):
        with pytest.raises(ValueError, match=rf"Can't read .*shape\.{kind}: it"):
            read(kind, contents[:length])


@pytest.mark.parametrize(
    "kind, contents, cause",
    [
        ("obj", " \n", "it is empty"),
        ("step", ROWS, "extension must be one of"),
        ("obj", "<html>Not found</html>", "no vertices"),
        ("obj", TEXTS["obj"][:-5], "'f 1' is cut short"),
        ("obj", f"{VERTICES}f 1 2 6\n", "vertex 6, but there are 5"),
        ("obj", f"{VERTICES}f 0 1 2\n", "before vertex 1"),
        ("obj", "v 0 0 nan\n", "must be finite"),
        ("obj", "v 0,5 1 2\nv 1 2 3\n", "damaged"),
        ("ply", TEXTS["ply"].replace("2 3\n", "2 7\n"), "Face 1 has node 7"),
        ("off", TEXTS["obj"], "doesn't begin with OFF"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, kind, contents, cause):
    with pytest.raises(ValueError, match=rf"Can't read .*shape\.{kind}: .*{cause}"):
        read(kind, contents)
