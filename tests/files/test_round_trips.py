import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_gdl.files import text
from tests.files.writers import TEXTS, WRITERS, fans, links, random_mesh, written

# Shift JIS ends the first character in the byte of a backslash. Python's `splitlines`
# would break the last comment, and expose a vertex.
COMMENTS = [
    "表".encode("shift_jis"),
    "Zürich".encode("latin-1"),
    "网格 Å\u2028v 1 2 3".encode(),
]
AS_SAVED = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \t\n\n"),
    "indented": lambda data: data.replace(b"\n", b" \n  "),
    "no last line end": lambda data: data.rstrip(),
}
COMMENTED = {
    "remarks": lambda data: data.replace(b"\n", b" # 1, 2; 3\n"),
    **{
        f"comment {n}": lambda data, line=b"# %b\n" % comment: (
            line + data.replace(b"\n", b"\n" + line)
        )
        for n, comment in enumerate(COMMENTS)
    },
}


def check(read, name, mesh, saved=bytes):
    kind, contents = written(name, mesh)
    has_labels = kind in ("ply", "xyz", "pcd", "las", "laz")
    wanted = ["normals", "colors", "label"][: 0 if kind == "stl" else 2 + has_labels]
    graph = read(kind, saved(contents), wanted)
    triangles = [] if kind in ("xyz", "pcd", "las", "laz") else fans(mesh.polygons)
    positions, used = mesh.positions, list(dict.fromkeys(np.ravel(triangles).tolist()))
    if kind == "stl":
        positions = positions[used]
        triangles = [[used.index(n) for n in triangle] for triangle in triangles]
    assert graph.positions.dtype == np.float64
    assert_array_equal(graph.positions, positions)
    assert turned(graph.faces.tolist()) == turned(triangles)
    sides = {tuple(sorted((t[n - 1], t[n]))) for t in triangles for n in range(3)}
    assert links(graph) == sorted(sides)
    assert list(graph.node_data) == wanted
    if wanted:
        rows = used if kind == "obj" else slice(None)  # Its normals belong to corners.
        assert_allclose(graph.node_data["normals"][rows], mesh.normals[rows], atol=1e-6)
        assert_allclose(graph.node_data["colors"], mesh.levels / 255, atol=1e-7)
    if has_labels:
        assert_array_equal(graph.node_data["label"], mesh.labels)


def turned(triangles):
    """Whatever their order and first corners, but not their sense."""
    return sorted(min(t[n:] + t[:n] for n in range(3)) for t in triangles)


@pytest.mark.parametrize("name", WRITERS)
def test_a_random_mesh_comes_back(read, name):
    for seed in range(6):
        check(read, name, random_mesh(seed, 8 + 9 * seed))


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_file_reads_the_same_however_it_was_saved(read, name):
    for saved in AS_SAVED.values():
        check(read, name, random_mesh(2), saved)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("size", [1, 100])
def test_the_blocks_of_text_make_no_difference(read, monkeypatch, name, size):
    monkeypatch.setattr(text, "_BLOCK", size)
    monkeypatch.setattr(text, "_CHUNK", size)
    check(read, name, random_mesh(5), AS_SAVED["crlf"])
    if name[:3] in ("obj", "off", "xyz"):
        check(read, name, random_mesh(5), COMMENTED["comment 2"])


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("style", COMMENTED)
def test_a_hash_starts_a_comment_only_where_the_format_says_so(read, name, style):
    if name[:3] in ("obj", "off") or (name[:3] == "xyz" and style != "remarks"):
        check(read, name, random_mesh(2), COMMENTED[style])
    elif name[:3] != "xyz":
        with pytest.raises(ValueError):
            check(read, name, random_mesh(2), COMMENTED[style])


@pytest.mark.parametrize("name", ["ply text", "pcd text"])
def test_a_spreadsheets_error_is_no_comment(read, name):
    kind, contents = written(name, random_mesh(0))
    with pytest.raises(ValueError, match=r"line \d+: '#N/A 5 6'"):
        read(kind, contents + b"#N/A 5 6\n")


@pytest.mark.parametrize("name", TEXTS)
def test_utf_16_is_refused_by_name(read, name):
    with pytest.raises(ValueError, match="UTF-16"):
        read(name.split()[0], WRITERS[name](random_mesh(0)).encode("utf-16"))


@pytest.mark.parametrize("name", [*TEXTS, "ply little", "pcd binary", "pcd compressed"])
def test_map_coordinates_keep_their_digits(read, name):
    mesh = random_mesh(0)
    mesh = mesh._replace(positions=mesh.positions / 10 + [500000, 5400000, 0])
    check(read, name, mesh)


@pytest.mark.parametrize(
    "name", [n for n in WRITERS if n[:3] not in ("las", "laz", "stl")]
)
def test_points_that_arent_finite_can_be_dropped(read, name):
    mesh = random_mesh(3, 20)
    lost = [mesh.polygons[0][1], 19]
    mesh.positions[lost, [0, 2]] = np.nan, np.inf
    with pytest.raises(ValueError, match=r"2 of 20 .* `drop_invalid=True`"):
        read(*written(name, mesh))
    graph = read(*written(name, mesh), ["colors"], drop_invalid=True)
    assert_array_equal(graph.positions, np.delete(mesh.positions, lost, axis=0))
    assert_allclose(
        graph.node_data["colors"] * 255, np.delete(mesh.levels, lost, axis=0), atol=1e-4
    )
    if name[:3] not in ("xyz", "pcd"):
        kept = [p for p in mesh.polygons if not set(p) & set(lost)]
        assert 0 < len(kept) < len(mesh.polygons)
        assert_array_equal(graph.positions[graph.faces], mesh.positions[kept])
