import json

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from tests.files.writers import Gltf, area_vectors, binary_stl, links

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]
DRACO = "KHR_draco_mesh_compression"


def square(*nodes, mode=6):
    """Gives the file, and its one primitive."""
    file = Gltf()
    primitive = {"attributes": {"POSITION": file.accessor(SQUARE)}, "mode": mode}
    return file.show(primitive, *nodes), primitive


@pytest.mark.parametrize(
    "mode, faces, edges",
    [
        (0, [], []),
        (1, [], [(0, 1), (2, 3)]),
        (2, [], [(0, 1), (0, 3), (1, 2), (2, 3)]),
        (3, [], [(0, 1), (1, 2), (2, 3)]),
        (5, [[0, 1, 2], [3, 2, 1]], [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)]),
        (6, [[0, 1, 2], [0, 2, 3]], [(0, 1), (0, 2), (0, 3), (1, 2), (2, 3)]),
    ],
)
def test_every_mode_is_read(read, mode, faces, edges):
    graph = read("glb", square(mode=mode)[0].binary())
    assert graph.faces.tolist() == faces and links(graph) == edges


@pytest.mark.parametrize("has_base", [True, False])
def test_a_sparse_accessor_replaces_its_rows(read, has_base):
    file, _ = square(mode=0)
    file.tree["accessors"][0]["sparse"] = {
        "count": 1,
        "indices": {"bufferView": file.view(bytes([2])), "componentType": 5121},
        "values": {"bufferView": file.view(np.float32([7, 8, 9]).tobytes())},
    }
    if not has_base:
        del file.tree["accessors"][0]["bufferView"]
    expected = SQUARE * has_base
    expected[2] = 7, 8, 9
    assert_array_equal(read("glb", file.binary()).positions, expected)


@pytest.mark.parametrize("materials", [1, 2])
def test_a_flat_shaded_cube_is_one_part_as_from_its_stl(read, materials):
    cube, file, primitives = trimesh.creation.box(), Gltf(), []
    for faces in np.split(np.arange(12), materials):
        attributes = {
            "POSITION": file.accessor(cube.triangles[faces].reshape(-1, 3)),
            "NORMAL": file.accessor(cube.face_normals[faces].repeat(3, axis=0)),
            "_CORNER": file.accessor(cube.faces[faces].ravel(), "u1"),
        }
        primitives.append({"attributes": attributes})
    file.show(None).tree["meshes"][0]["primitives"] = primitives
    graph = read("glb", file.binary(), ["normals", "_CORNER"])
    expected = read("stl", binary_stl(cube.triangles))
    assert graph.num_nodes == 8
    assert_array_equal(graph.positions, expected.positions)
    assert_array_equal(graph.faces, expected.faces)
    assert_array_equal(cube.vertices[graph.node_data["_CORNER"]], graph.positions)
    assert_array_equal(np.sign(graph.node_data["normals"]), np.sign(graph.positions))
    assert_allclose(np.linalg.norm(graph.node_data["normals"], axis=1), 1, 1e-6)


def test_objects_that_touch_and_a_clouds_equal_points_stay_apart(read):
    file, _ = square({}, {"translation": [1, 0, 0]})
    assert read("glb", file.binary()).num_nodes == 8
    file.show({"attributes": {"POSITION": file.accessor([[1, 2, 3]] * 3)}, "mode": 0})
    assert read("glb", file.binary()).num_nodes == 3


def test_whole_numbers_may_be_written_as_floats(read):
    tree = json.loads(square()[0].text(), parse_int=float)
    graph = read("gltf", json.dumps(tree))
    assert graph.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
    tree["accessors"][0]["count"] = 3.5
    with pytest.raises(ValueError, match=r"3\.5 is no count"):
        read("gltf", json.dumps(tree))


def test_a_primitive_without_positions_is_passed_over(read):
    file, _ = square()
    file.tree["meshes"][0]["primitives"].insert(0, {"attributes": {"NORMAL": 0}})
    assert_array_equal(read("glb", file.binary()).positions, SQUARE)


@pytest.mark.parametrize("mode", [5, 6])
@pytest.mark.parametrize("count", [2, 3])
def test_a_strip_or_fan_may_be_short(read, mode, count):
    file, primitive = square(mode=mode)
    primitive["indices"] = file.accessor(range(count), "u1")
    assert read("glb", file.binary()).faces.tolist() == [[0, 1, 2]][: count - 2]


def test_every_instance_is_placed(read):
    file, _ = square({"translation": [0, 0, 5400000.1]})
    attributes = {
        "TRANSLATION": file.accessor([[0, 0, 0], [10, 0, 0]]),
        "ROTATION": file.accessor([[0, 0, 0, 1], QUARTER_TURN]),
        "SCALE": file.accessor([[1, 1, 1], [2, 1, 1]]),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    file.tree["nodes"][0]["extensions"] = extensions
    graph = read("glb", file.binary())
    second = [[10, 0, 0], [10, 2, 0], [9, 2, 0], [9, 0, 0]]
    expected = np.add([*SQUARE, *second], [0, 0, 5400000.1])
    assert_allclose(graph.positions, expected, rtol=0, atol=1e-6)
    assert graph.faces[2:].tolist() == [[4, 5, 6], [4, 6, 7]]


def test_parents_move_their_children_and_a_camera_hides_nothing(read):
    file, _ = square({"translation": [1, 0, 0], "camera": 0})
    file.tree["nodes"].append({"children": [0], "rotation": QUARTER_TURN})
    file.tree["scenes"][0]["nodes"] = [1]
    assert_allclose(read("glb", file.binary()).positions[1], [0, 2, 0], atol=1e-12)


def test_normals_and_faces_point_outwards_after_a_shear_and_a_mirror(read):
    matrix = [-2, 0, 1, 0, 0, 1, 3, 0, 0, 0, 1, 0, 4, 5, 6, 1]
    file, primitive = square({"matrix": matrix})
    primitive["attributes"]["NORMAL"] = file.accessor([[0, 0, 1]] * 4)
    graph = read("glb", file.binary(), ["normals"])
    vector = area_vectors(graph)[0]
    assert vector[2] > 0
    assert_allclose(
        graph.node_data["normals"][0], vector / np.linalg.norm(vector), 1e-6
    )


def test_quantized_and_interleaved_values_are_read(read):
    file = Gltf()
    position = file.accessor(np.pad(SQUARE * -32768, [(0, 0), (1, 0)]), "i2")
    file.tree["accessors"][0].update(type="VEC3", normalized=True, byteOffset=2)
    file.tree["bufferViews"][0]["byteStride"] = 8
    file.tree["extensionsRequired"] = ["KHR_mesh_quantization", "KHR_materials_unlit"]
    attributes = {"POSITION": position, "_PART": file.accessor([3, 1, 4, 1], "u1")}
    graph = read(
        "glb", file.show({"attributes": attributes, "mode": 0}).binary(), ["_PART"]
    )
    assert_array_equal(graph.positions, -SQUARE)
    assert graph.node_data["_PART"].tolist() == [3, 1, 4, 1]


def test_morph_targets_take_their_default_weights(read):
    file, primitive = square({}, {"weights": [1]})
    primitive["targets"] = [{"POSITION": file.accessor([[0, 0, 2]] * 4)}]
    file.tree["meshes"][0]["weights"] = [0.25]
    assert read("glb", file.binary()).positions[:, 2].tolist() == [0.5] * 4 + [2] * 4


def test_joints_alone_place_a_skinned_mesh(read):
    file, primitive = square({"skin": 0, "translation": [9, 9, 9]})
    primitive["attributes"]["JOINTS_0"] = file.accessor([[0, 1, 0, 0]] * 4, "u1")
    weights = [[1 - share, share, 0, 0] for share in (0, 0.25, 0.5, 1)]
    primitive["attributes"]["WEIGHTS_0"] = file.accessor(weights)
    file.tree["nodes"] += [{}, {"translation": [0, 0, 5]}]
    bind = np.stack([np.eye(4)] * 2)
    bind[1, 3, 2] = -1
    file.tree["skins"] = [
        {"joints": [1, 2], "inverseBindMatrices": file.accessor(bind)}
    ]
    assert read("glb", file.binary()).positions[:, 2].tolist() == [0, 1, 2, 4]


def test_a_mesh_outside_the_scene_gets_a_warning(read):
    file, _ = square()
    file.tree["meshes"] *= 2
    with pytest.warns(UserWarning, match=r"1 of the .* meshes") as caught:
        assert read("glb", file.binary()).num_nodes == 4
    assert "conftest" in caught[0].filename


def test_buffers_come_from_the_files_own_folder(read, tmp_path):
    file, _ = square()
    (tmp_path / "my data.bin").write_bytes(file.data)
    assert_array_equal(read("gltf", file.text("my%20data.bin")).positions, SQUARE)
    for uri in (
        "absent.bin",
        f"../{tmp_path.name}/my data.bin",
        f"{tmp_path}/my data.bin",
    ):
        with pytest.raises(ValueError, match="no file within its own folder"):
            read("gltf", file.text(uri))


def test_draco_is_refused_by_name_unless_a_plain_copy_is_there(read):
    file, primitive = square()
    primitive["extensions"] = {DRACO: {"bufferView": 0, "attributes": {"POSITION": 0}}}
    assert_array_equal(read("glb", file.binary()).positions, SQUARE)
    del file.tree["accessors"][0]["bufferView"]
    with pytest.raises(ValueError, match="Draco"):
        read("glb", file.binary())


@pytest.mark.parametrize(
    "changes, cause",
    [
        (
            {"extensionsRequired": ["EXT_meshopt_compression"]},
            "EXT_meshopt_compression",
        ),
        ({"asset": {"version": "1.0"}}, "glTF 1.0"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "cycle"),
        ({"nodes": [{"children": [2]}, {"children": [2]}, {"mesh": 0}]}, "two parents"),
        ({"nodes": [{"mesh": -1}]}, "-1 is no count"),
        ({"meshes": [{"primitives": [{"attributes": {}}]}]}, "no vertices"),
        ({"meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}]}, "4 indices"),
        ({"meshes": 3}, "JSON is truncated or damaged"),
    ],
)
def test_what_cant_be_read_is_named(read, changes, cause):
    file, _ = square()
    file.tree |= changes
    with pytest.raises(ValueError, match=cause):
        read("glb", file.binary())


def test_a_small_file_cant_ask_for_a_huge_scene(read):
    file = Gltf()
    many = file.accessor(np.zeros((10_000, 3)))
    instances = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": many}}}
    file.show({"attributes": {"POSITION": many}, "mode": 0}, {"extensions": instances})
    with pytest.raises(ValueError, match="more than 50,000,000"):
        read("glb", file.binary())
