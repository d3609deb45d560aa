import io
import struct
import sys

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.files.writers import las, random_mesh

each_encoding = pytest.mark.parametrize("kind", ["las", "laz"])


@each_encoding
def test_scales_and_offsets_keep_the_millimetres(read, kind):
    origin, mesh = [500000, 5400000, -20], random_mesh(0)
    mesh = mesh._replace(positions=mesh.positions * 0.008 + origin)
    contents = las(mesh, kind == "laz", offsets=origin, scale=0.001)
    graph = read(kind, contents, ["classification", "intensity", "z"])
    assert_allclose(graph.positions, mesh.positions, rtol=0, atol=1e-8)
    assert_allclose(graph.node_data["z"], mesh.positions[:, 2], rtol=0, atol=1e-8)
    assert graph.node_data["classification"].tolist() == [0] * 12


@each_encoding
@pytest.mark.parametrize(
    "place, layout, value, cause",
    [
        (107, "I", 0, "promises 0 points|0 points that|no vertices"),
        (107, "I", 13, "truncated|damaged"),
        (107, "I", 2**32 - 1, "4,294,967,295 points"),
        (96, "I", 2**32 - 1, "truncated"),
        (100, "I", 2**32 - 1, "truncated"),
        (131, "d", 0, "scales are"),
    ],
)
def test_a_false_header_is_refused(read, kind, place, layout, value, cause):
    contents = bytearray(las(random_mesh(0), kind == "laz"))
    struct.pack_into(f"<{layout}", contents, place, value)
    with pytest.raises(ValueError, match=cause):
        read(kind, contents)


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_is_read_across_chunks(read, point_format):
    cloud = laspy.create(point_format=point_format)
    cloud.xyz = np.arange(3 * 50_001).reshape(-1, 3)
    cloud.write(stream := io.BytesIO(), do_compress=True)
    assert_allclose(read("laz", stream.getvalue()).positions, cloud.xyz)


def dimension(name, kind, no_data=None, scale=None):
    options = (no_data is not None) + 8 * (scale is not None)
    mark = struct.pack("<d" if kind in (9, 10) else "<q", no_data or 0)
    return struct.pack("<2xBB32s4x24s48xd72x", kind, options, name, mark, scale or 0)


def with_extras(kind, *records):
    """Two points with two int16 and a float32 each, which `records` describe."""
    cloud = laspy.create(point_format=6)
    types = {"a": "i2", "b": "i2", "c": "f4"}
    cloud.add_extra_dims([laspy.ExtraBytesParams(*item) for item in types.items()])
    cloud.xyz, cloud.intensity = np.array([[1, 2, 3], [4, 5, 6]]), [10, 20]
    cloud.a, cloud.b, cloud.c = [-32768, 150], [7, 8], [0.5, -9999.9]
    # laspy writes only its own description, so the records swap owners afterwards.
    cloud.vlrs.extend(laspy.VLR("Test_Spec", 4, "", record) for record in records)
    cloud.write(stream := io.BytesIO(), do_compress=kind == "laz")
    contents = stream.getvalue().replace(b"LASF_Spec", b"Void_Spec")
    return contents.replace(b"Test_Spec", b"LASF_Spec")


A, B, C = dimension(b"a", 4), dimension(b"b", 4), dimension(b"c", 9)


@each_encoding
def test_no_data_is_nan(read, kind):
    record = (
        dimension(b"a", 4, -32768, 0.01)
        + dimension(b"b", 4, -1)
        + dimension(b"c", 9, -9999.9)
    )
    data = read(kind, with_extras(kind, record), ["a", "b", "c"]).node_data
    assert_array_equal(data["a"], [np.nan, 1.5])
    assert_array_equal(data["b"], np.int16([7, 8]), strict=True)
    assert_array_equal(data["c"], [0.5, np.nan])


@each_encoding
@pytest.mark.parametrize(
    "records, name, values",
    [
        ([A, B + C], "b", [7, 8]),
        ([A + B + C + dimension(b"d", 10)], "b", [7, 8]),
        ([A + B + C, A + B + C], "b", [7, 8]),
        ([A + B + dimension(b"c", 77)], "b", [7, 8]),
        ([A + dimension(b"intensity", 4)], "intensity", [10, 20]),
        ([A + dimension(b"intensity", 4)], "extra_intensity", [7, 8]),
        ([A + dimension(b"x", 4)], "extra_x", [7, 8]),
        ([dimension(b"pair", 14)], "pair", [[-32768, 7], [150, 8]]),
    ],
)
def test_the_extra_dimensions_that_are_there_are_read(
    read, kind, records, name, values
):
    graph = read(kind, with_extras(kind, *records), [name])
    assert graph.positions.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert graph.node_data[name].tolist() == values


def test_a_layers_false_size_is_refused(read):
    contents = bytearray(las(random_mesh(0), True, point_format=7))
    start, _, _, point_size = struct.unpack_from("<IIBH", contents, 96)
    struct.pack_into("<I", contents, start + 8 + point_size + 4, 2**31)
    with pytest.raises(ValueError, match="layers don't add up"):
        read("laz", contents)


@pytest.mark.parametrize("library", ["laspy", "lazrs"])
def test_the_missing_extra_is_named(read, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf'{library}.* install "laspy\[lazrs\]"$'):
        read("laz", b"LASF")
