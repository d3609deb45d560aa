"""Writes files as their formats specify, and shares no code with the readers."""

import base64
import functools
import io
import json
import struct
from typing import NamedTuple

import laspy
import numpy as np
import pypcd4


class Mesh(NamedTuple):
    positions: np.ndarray
    polygons: list[list[int]]
    normals: np.ndarray
    levels: np.ndarray  # Of red, green and blue.
    labels: np.ndarray


def random_mesh(seed, count=12):
    """Convex polygons in one tilted plane, with numbers that float32 holds."""
    random = np.random.default_rng(seed)
    places = random.permutation(count)
    x = places - count // 2
    positions = np.stack([x, x**2, 2 * x - x**2], axis=1) / 8
    sizes = random.integers(3, [4, 5, 8][seed % 3], random.integers(1, count))
    ring = np.argsort(places)
    polygons = [ring[np.sort(random.permutation(count)[:n])].tolist() for n in sizes]
    normals = random.normal(size=(count, 3))
    normals = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype("f4")
    levels = random.integers(0, 256, (count, 3))
    return Mesh(positions, polygons, normals, levels, random.integers(0, 30, count))


def fans(polygons):
    return [[p[0], p[n], p[n + 1]] for p in polygons for n in range(1, len(p) - 1)]


def links(graph):
    """The undirected edges. Each must be there once in each direction."""
    edges = sorted(map(tuple, graph.edges.tolist()))
    assert edges == sorted({(b, a) for a, b in edges})
    return [(a, b) for a, b in edges if a < b]


def area_vectors(graph):
    a, b, c = graph.positions[graph.faces].swapaxes(0, 1)
    return np.cross(b - a, c - a) / 2


def rows(*arrays, prefix="", separator=" "):
    columns = [np.reshape(array, (len(array), -1)).tolist() for array in arrays]
    lines = (sum(parts, []) for parts in zip(*columns, strict=True))  # noqa: RUF017
    return "".join(f"{prefix}{separator.join(map(str, line))}\n" for line in lines)


def counted(polygons, after=""):
    return "".join(f"{len(p)} {' '.join(map(str, p))}{after}\n" for p in polygons)


def obj(mesh, corner="{0}//{0}", first=1):
    faces = [" ".join(corner.format(n + first) for n in p) for p in mesh.polygons]
    return (
        rows(mesh.positions, mesh.levels / 255, prefix="v ")
        + rows(mesh.normals, prefix="vn ")
        + rows(mesh.normals[:, :2], prefix="vt ")
        + "".join(f"g part\nf {face}\n" for face in faces)
    )


def relative_obj(mesh):
    return obj(mesh, "{0}/{0}/{0}", -len(mesh.positions))


def off(mesh):
    opaque = np.full(len(mesh.positions), 255)
    return (
        f"CNOFF\n{len(mesh.positions)} {len(mesh.polygons)} 0\n"
        + rows(mesh.positions, mesh.normals, mesh.levels, opaque)
        + counted(mesh.polygons, " 0.5 0.5 0.5")
    )


PLY_CODES = {
    "uchar": "B",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "float": "f",
    "double": "d",
}


def ply_of(encoding, **elements):
    """Each element is `(properties, rows)`, and a property is such as "float x"."""
    header, body = f"ply\nformat {encoding} 1.0\n", b""
    order = ">" if "big" in encoding else "<"
    for name, (properties, table) in elements.items():
        header += f"element {name} {len(table)}\n"
        header += "".join(f"property {words}\n" for words in properties)
        for row in table:
            layout, values = order, []
            for words, value in zip(properties, row, strict=True):
                codes = [
                    PLY_CODES[word] for word in words.split()[:-1] if word != "list"
                ]
                layout += codes[0] + (codes[1] * len(value) if codes[1:] else "")
                values += [len(value), *value] if codes[1:] else [value]
            line = f"{' '.join(map(str, values))}\n".encode()
            body += line if encoding == "ascii" else struct.pack(layout, *values)
    contents = f"{header}end_header\n".encode() + body
    return contents.decode() if encoding == "ascii" else contents


def ply(mesh, encoding, indices="uchar int"):
    properties = ["ushort label", "double x", "double y", "double z"]
    properties += [f"float n{axis}" for axis in "xyz"]
    properties += [f"uchar {channel}" for channel in ("red", "green", "blue")]
    arrays = [mesh.labels, *mesh.positions.T, *mesh.normals.T, *mesh.levels.T]
    face = ["uchar flag", f"list {indices} vertex_indices", "list uchar float texcoord"]
    return ply_of(
        encoding,
        vertex=(properties, list(zip(*(a.tolist() for a in arrays), strict=True))),
        face=(face, [(7, p, [0.5] * 2 * len(p)) for p in mesh.polygons]),
    )


def text_stl(corners):
    facets = (
        "facet normal 0 0 0\n outer loop\n"
        f"{rows(c, prefix='  vertex ')} endloop\nendfacet\n"
        for c in corners
    )
    return f"solid part\n{''.join(facets)}endsolid\n"


def binary_stl(corners):
    facets = (struct.pack("<12x9f2x", *np.ravel(c)) for c in corners)
    return struct.pack("<80sI", b"solid", len(corners)) + b"".join(facets)


class Gltf:
    def __init__(self):
        self.tree = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": []}
        self.data = b""

    def view(self, data, **more):
        view = {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data)}
        self.tree["bufferViews"].append(view | more)
        self.data += data + bytes(-len(data) % 4)
        return len(self.tree["bufferViews"]) - 1

    def accessor(self, values, dtype="f4", **more):
        array = np.array(values, dtype).reshape(len(values), -1)
        codes = {"u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
        width = array.shape[1]
        accessor = {
            "bufferView": self.view(array.tobytes()),
            "componentType": codes[dtype],
            "count": len(array),
            "type": {1: "SCALAR", 16: "MAT4"}.get(width, f"VEC{width}"),
        }
        self.tree["accessors"].append(accessor | more)
        return len(self.tree["accessors"]) - 1

    def show(self, primitive, *nodes):
        self.tree["meshes"] = [{"primitives": [primitive]}]
        self.tree["nodes"] = [{"mesh": 0, **node} for node in nodes or [{}]]
        self.tree["scenes"] = [{"nodes": list(range(len(self.tree["nodes"])))}]
        return self

    def binary(self):
        text = json.dumps(self.tree | {"buffers": [{"byteLength": len(self.data)}]})
        text = (text + " " * (-len(text) % 4)).encode()
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self.data), b"BIN") + self.data
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks

    def text(self, uri=None):
        data = base64.b64encode(self.data).decode()
        uri = uri or f"data:application/octet-stream;base64,{data}"
        return json.dumps(self.tree | {"buffers": [{"uri": uri}]})


def gltf(mesh):
    file = Gltf()
    attributes = {
        "POSITION": file.accessor(mesh.positions),
        "NORMAL": file.accessor(mesh.normals),
        "COLOR_0": file.accessor(mesh.levels, "u1", normalized=True),
    }
    indices = file.accessor(np.ravel(fans(mesh.polygons)), "u2")
    return file.show({"attributes": attributes, "indices": indices})


def xyz(mesh, separator):
    names = ["label", "X", "Y", "Z", "Nx", "Ny", "Nz", "R", "G", "B"]
    arrays = (mesh.labels, mesh.positions, mesh.normals, mesh.levels)
    return f"{separator.join(names)}\n{rows(*arrays, separator=separator)}"


def pcd(mesh, encoding):
    packed = (mesh.levels @ [1 << 16, 1 << 8, 1]).astype("u4").view("f4")
    names = ["x", "y", "z", "normal_x", "normal_y", "normal_z", "rgb", "label"]
    if encoding == "ascii":
        count = len(mesh.positions)
        return (
            f"VERSION .7\nFIELDS {' '.join(names)}\nSIZE 8 8 8 4 4 4 4 2\n"
            f"TYPE F F F F F F F U\nWIDTH {count}\nHEIGHT 1\nPOINTS {count}\n"
            "DATA ascii\n"
        ) + rows(mesh.positions, mesh.normals, packed, mesh.labels)
    arrays = [*mesh.positions.T, *mesh.normals.T, packed, mesh.labels.astype("u2")]
    cloud = pypcd4.PointCloud.from_points(arrays, names, [a.dtype for a in arrays])
    cloud.save(stream := io.BytesIO(), pypcd4.Encoding(encoding))
    return stream.getvalue()


def las(mesh, compressed, point_format=3, offsets=(0, 0, 0), scale=1 / 8):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.full(3, scale), np.array(offsets, float)
    header.add_extra_dims(
        [laspy.ExtraBytesParams("label", "u2")]
        + [laspy.ExtraBytesParams(f"Normal{axis}", "f4") for axis in "XYZ"]
    )
    cloud = laspy.LasData(header)
    cloud.xyz, cloud.label = mesh.positions, mesh.labels
    cloud.red, cloud.green, cloud.blue = mesh.levels.T * 257
    cloud.NormalX, cloud.NormalY, cloud.NormalZ = mesh.normals.T
    cloud.write(stream := io.BytesIO(), do_compress=compressed)
    return stream.getvalue()


def _with(function, **options):
    return functools.partial(function, **options)


# By extension and variant. Those for text give a string.
WRITERS = {
    "obj": obj,
    "obj relative": relative_obj,
    "off": off,
    "ply text": _with(ply, encoding="ascii"),
    "ply little": _with(ply, encoding="binary_little_endian"),
    "ply big": _with(ply, encoding="binary_big_endian", indices="int ushort"),
    "stl text": lambda mesh: text_stl(mesh.positions[fans(mesh.polygons)]),
    "stl binary": lambda mesh: binary_stl(mesh.positions[fans(mesh.polygons)]),
    "glb": lambda mesh: gltf(mesh).binary(),
    "gltf": lambda mesh: gltf(mesh).text().encode(),
    "xyz spaces": _with(xyz, separator=" "),
    "xyz tabs": _with(xyz, separator="\t"),
    "xyz commas": _with(xyz, separator=", "),
    "xyz semicolons": _with(xyz, separator=";"),
    "pcd text": _with(pcd, encoding="ascii"),
    "pcd binary": _with(pcd, encoding="binary"),
    "pcd compressed": _with(pcd, encoding="binary_compressed"),
    "las": _with(las, compressed=False),
    "las 1.4": _with(las, compressed=False, point_format=7),
    "laz": _with(las, compressed=True),
    "laz 1.4": _with(las, compressed=True, point_format=7),
}
TEXTS = [
    name for name, write in WRITERS.items() if isinstance(write(random_mesh(0)), str)
]


def written(name, mesh):
    """The extension and the bytes."""
    contents = WRITERS[name](mesh)
    return name.split()[0], contents.encode() if name in TEXTS else contents
