import io
import struct
import sys

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose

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


def test_a_layers_false_size_is_refused(read):
    contents = bytearray(las(random_mesh(0), True, point_format=7))
    start, _, _, point_size = struct.unpack_from("<IIBH", contents, 96)
    struct.pack_into("<I", contents, start + 8 + point_size + 4, 2**31)
    with pytest.raises(ValueError, match="layers don't add up"):
        read("laz", contents)


@pytest.mark.parametrize("library", ["laspy", "lazrs"])
def test_the_missing_extra_is_named(read, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"{library}.* \"keras-gdl\[points\]"):
        read("laz", b"LASF")
