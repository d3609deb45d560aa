"""Other libraries read what `Graph.to_file` writes."""

import errno
import resource
import struct

import laspy
import numpy as np
import pytest
import trimesh
from laspy.vlrs.vlrlist import VLRList
from numpy.testing import assert_allclose, assert_array_equal

from keras_gdl import Graph
from keras_gdl.files import columns

FAR = np.array([770_500.0, 6_277_500.0, 20.0])
KINDS = ["ply", "obj", "las", "laz"]


@pytest.fixture(autouse=True)
def _several_chunks(monkeypatch):
    monkeypatch.setattr(columns, "_CHUNK", 7)


def cloud(count=20, **data):
    positions = np.random.default_rng(0).random((count, 3)) * 50 + FAR
    return Graph([], positions=positions, node_data=data)


def source(path, point_format=6, version="1.4"):
    """Random bytes in every dimension, and records that laspy would rewrite."""
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.offsets, header.system_identifier = FAR, "a %s {scanner}"
    depth = laspy.ExtraBytesParams("depth m", "i2", "", [5.0], [0.1], no_data=[-99])
    header.add_extra_dims([depth, laspy.ExtraBytesParams("pair", "2u1")])
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", b"PROJCS[]\0\0\0"))
    header.vlrs.append(laspy.VLR("mine", 7, "text", b"\0\xff\nend"))
    dtype = header.point_format.dtype()
    array = np.frombuffer(np.random.default_rng(0).bytes(20 * dtype.itemsize), dtype)
    scan = laspy.LasData(
        header, laspy.PackedPointRecord(array.copy(), header.point_format)
    )
    scan.points.array["depth m"][0] = -99
    if version == "1.4":
        scan.evlrs = VLRList([laspy.VLR("mine", 8, "long", b"x" * 70_000)])
    scan.write(path)
    contents = path.read_bytes().replace(b"scanner", b"sc\xe4nner")
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("kind", ["ply", "obj"])
def test_a_mesh_keeps_its_vertices_faces_normals_and_colours(tmp_path, kind):
    shape = trimesh.creation.icosahedron()
    levels = np.arange(36).reshape(12, 3) * 7
    data = {"normals": shape.vertex_normals, "colors": levels / 255}
    mesh = Graph.from_mesh(shape.vertices + FAR, shape.faces, node_data=data)
    mesh.to_file(path := tmp_path / f"mesh.{kind.upper()}")
    theirs = trimesh.load(path, process=False, maintain_order=True)
    assert_array_equal(theirs.vertices, mesh.positions)
    assert_array_equal(theirs.faces, mesh.faces)
    assert_array_equal(theirs.visual.vertex_colors[:, :3], levels)
    ours = Graph.from_file(path, list(data))
    for name, values in data.items():
        assert_allclose(ours.node_data[name], values, atol=1e-7)


@pytest.mark.parametrize("kind", ["ply", "las", "laz"])
def test_arrays_of_every_type_and_shape_come_back(tmp_path, kind):
    rng = np.random.default_rng(0)
    types = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"]
    data = {f"a{n}": (rng.random(20) * 100).astype(x) for n, x in enumerate(types)}
    data |= {"scores": rng.random((20, 4)), "normals": rng.random((20, 3))}
    data |= {"large": np.arange(20) - 2**52, "höhe": np.full(20, np.nan)}
    data |= {"classification": np.arange(20) + 200, "colors": np.eye(20, 3)}
    cloud(**data).to_file(path := tmp_path / f"scan.{kind}")
    again = Graph.from_file(path, list(data))
    assert_allclose(again.positions, cloud().positions, rtol=0, atol=1e-7)
    for name, values in data.items():
        assert_array_equal(again.node_data[name], values, name)
    if kind != "ply":
        theirs = laspy.read(path)
        assert_array_equal(theirs.classification, data["classification"])
        assert_array_equal(theirs["scores_3"], data["scores"][:, 3])
        assert theirs.red[0] == 65535
        assert_allclose(theirs.header.maxs, theirs.xyz.max(axis=0), rtol=1e-15)


@pytest.mark.parametrize(
    ("positions", "scale"),
    [
        (cloud().positions.round(2), 1e-3),
        (cloud().positions.round(5), 1e-5),
        ((cloud().positions - FAR) * 1e-9, 1e-16),
        (np.array([[1.5, -2.0]], "float32"), 1e-3),
    ],
)
def test_a_new_las_file_has_steps_that_hold_the_positions(tmp_path, positions, scale):
    Graph([], positions=positions).to_file(tmp_path / "scan.las")
    scan = laspy.read(tmp_path / "scan.las")
    assert_allclose(scan.header.scales, scale)
    assert_allclose(scan.xyz[:, :2], positions[:, :2], rtol=1e-15, atol=1e-16)


@pytest.mark.parametrize("point_format", range(11))
def test_unchanged_points_give_the_source_byte_for_byte(tmp_path, point_format):
    version = "1.2" if point_format < 4 else "1.3" if point_format < 6 else "1.4"
    path = source(tmp_path / "source.las", point_format, version)
    names = ["z", "Intensity", "return_number", "depth m", "pair"]
    names += ["colors"] * (point_format in (2, 3, 5, 7, 8, 10))
    scan = Graph.from_file(path, names)
    between = tmp_path / "between.laz"
    if point_format >= 9:
        with pytest.raises(ValueError, match=r"wave packets.*Write LAS"):
            scan.to_file(between, like=path)
        between = between.with_suffix(".las")
    scan.to_file(between, like=path)
    scan.to_file(tmp_path / "again.las", like=between)
    assert (tmp_path / "again.las").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(("kind", "point_format"), [("las", 3), ("laz", 8)])
def test_only_the_given_dimensions_change(tmp_path, kind, point_format):
    path = source(tmp_path / f"scan.{kind}", point_format)
    path.chmod(0o640)
    before, depths = laspy.read(path), np.r_[np.arange(19) / 10, np.nan]
    data = {"classification": np.arange(20), "return_number": np.full(20, 2)}
    data |= {"depth_m": depths, "confidence": np.linspace(0, 1, 20)}
    Graph.from_file(path, node_data=data).to_file(path, like=path)
    after = laspy.read(path)
    for name in set(before.point_format.dimension_names) - {*data, "depth m"}:
        assert_array_equal(after[name], before[name], name)
    for name, values in Graph.from_file(path, list(data)).node_data.items():
        assert_allclose(values, data[name], atol=1e-12)
    assert_array_equal(after["confidence"], data["confidence"])
    assert after.header.number_of_points_by_return[:3].tolist() == [0, 20, 0]
    assert after.evlrs[0].record_data == b"x" * 70_000
    for text in (b"a %s {sc\xe4nner}", b"PROJCS[]\0\0\0", b"\0\xff\nend"):
        assert text in path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_new_dimension_follows_bytes_that_the_source_does_not_describe(tmp_path):
    path = source(tmp_path / "scan.las")
    path.write_bytes(path.read_bytes().replace(b"LASF_Spec", b"elsewhere"))
    scan = Graph.from_file(path, "ExtraBytes")
    for name in ("first", "second"):
        scan.replace(node_data={name: np.arange(20)}).to_file(path, like=path)
    after = laspy.read(path)
    assert_array_equal(after["ExtraBytes"], scan.node_data["ExtraBytes"])
    assert_array_equal([after["first"], after["second"]], [np.arange(20)] * 2)


def test_waveforms_stay_where_the_header_points_and_a_copc_index_goes(tmp_path):
    scan = laspy.read(source(path := tmp_path / "scan.las", 9))
    scan.header.system_identifier, scan.scanner_channel[:] = "", 0
    scan.evlrs.insert(0, laspy.VLR("CoPc", 1000, "", b""))
    scan.write(path)
    contents = bytearray(path.read_bytes().replace(b"CoPc", b"copc"))
    struct.pack_into("<Q", contents, 227, len(contents) - 70_060)
    path.write_bytes(contents)
    Graph.from_file(path).to_file(
        path := tmp_path / "new.laz", like=tmp_path / "scan.las"
    )
    contents = path.read_bytes()
    assert struct.unpack_from("<QQI", contents, 227) == (
        *[len(contents) - 70_060] * 2,
        1,
    )


def one(value, rest=0):
    return np.array([rest] * 3 + [value] + [rest] * 16)


@pytest.mark.parametrize(
    ("name", "graph", "message"),
    [
        ("a.stl", cloud(), "one of .ply, .obj, .las, .laz"),
        *[(f"a.{kind}", cloud(0), "the graph is empty") for kind in KINDS],
        ("a.ply", Graph([[0, 1]]), "must have `positions`"),
        ("a.obj", Graph([], positions=np.eye(4)), r"shape \(4, 4\)"),
        ("a.ply", cloud(id=one(2**53 + 1)), "point 3 has 9007199254740993"),
        ("a.ply", cloud(end_header=one(1)), "end of the header"),
        ("a.ply", cloud(x=one(1)), "`x`, which the file has already"),
        ("a.ply", cloud(red=one(1), colors=np.eye(20, 3)), "`red`, which the file"),
        ("a.ply", cloud(colors=-np.eye(20, 3)), "colours run from -1"),
        ("a.laz", cloud(classification=one(256)), "0 to 255, but point 3 has 256"),
        ("a.las", cloud(classification=one(-1)), "point 3 has -1"),
        ("a.las", cloud(intensity=one(0.5)), "point 3 has 0.5"),
        ("a.las", cloud(intensity=one(np.nan)), "point 3 has nan"),
        ("a.las", cloud(intensity=one(1), Intensity=one(1)), "both be written"),
        ("a.las", cloud(**{"ö" * 17: one(1)}), "takes 34"),
        ("a.las", cloud(wide=np.eye(20, 342)), "room for 341"),
        ("a.las", Graph([], positions=[[0.001], [1e9 / 3]]), "steps of 1"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, graph, message):
    with pytest.raises(ValueError, match=f"Can't write .*{name}: .*{message}"):
        graph.to_file(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.subgraph(range(19)), "has 19 points, and .* has 20"),
        (lambda x: x.subgraph(np.roll(range(20), 1)), "point 0 lies at"),
        ({"classification": one(32)}, "0 to 31, but point 3 has 32.*point format 3"),
        ({"depth_m": one(4000.0)}, "-32,768 to 32,767, but point 3"),
        ({"depth_m": one(-4.9)}, "point 3 would be read as infinite or missing"),
        ({"pair": one(1)}, "the 2 columns"),
    ],
)
def test_what_does_not_fit_the_source_is_refused(tmp_path, change, message):
    path = source(tmp_path / "scan.las", 3)
    scan, before = Graph.from_file(path), path.read_bytes()
    scan = change(scan) if callable(change) else scan.replace(node_data=change)
    with pytest.raises(ValueError, match=message):
        scan.to_file(path, like=path)
    assert path.read_bytes() == before


def test_like_needs_las_on_both_sides(tmp_path):
    cloud().to_file(other := tmp_path / "scan.ply")
    with pytest.raises(ValueError, match="`like` must be a LAS file"):
        cloud().to_file(tmp_path / "new.las", like=other)
    with pytest.raises(ValueError, match="only LAS and LAZ"):
        cloud().to_file(other, like=other)
    with pytest.raises(FileNotFoundError, match=r"absent\.las"):
        cloud().to_file(tmp_path / "new.las", like=tmp_path / "absent.las")


def test_obj_names_the_arrays_that_it_lacks(tmp_path):
    with pytest.warns(UserWarning, match=r"lacks \['part'\]"):
        cloud(part=one(1)).to_file(tmp_path / "scan.obj")


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path, kind):
    (path := tmp_path / f"scan.{kind}").write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Can't write .*scan.*have room") as raised:
            cloud(2000).to_file(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert [x.read_bytes() for x in tmp_path.iterdir()] == [b"old"]
