"""Time and peak memory of `Graph.from_file`, for a million vertices in each format.

python -m benchmarks.files [--write] [WORD ...]
"""

import argparse
import functools
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
import pypcd4
import trimesh

import keras_gdl as gdl
from benchmarks import measure

PAGE = Path(__file__).parents[1] / "docs" / "files.md"
SIDE, ROUNDS = 1000, 3


class Mesh(NamedTuple):
    points: np.ndarray
    faces: np.ndarray  # Padded with -1, where their sizes differ.


@functools.cache
def terrain(mixed: bool) -> Mesh:
    """A jittered grid. Mixed, its cells are triangles, quads and hexagons at random."""
    random = np.random.default_rng(0)
    grid = np.pad(np.indices((SIDE, SIDE)).reshape(2, -1).T, [(0, 0), (0, 1)])
    points = (grid + random.uniform(-0.2, 0.2, grid.shape)) / 100 - 5
    # Two cells side by side have the corners 0 1 2 below, and 5 4 3 above.
    origins = np.arange(SIDE**2).reshape(SIDE, SIDE)[:-1, :-2:2].reshape(-1, 1, 1)
    corners = np.array([0, 1, 2, SIDE + 2, SIDE + 1, SIDE])
    splits = np.full((3, 4, 6), -1)
    splits[0, :, :3] = [[0, 1, 4], [0, 4, 5], [1, 2, 3], [1, 3, 4]]
    splits[1, :2, :4] = [[0, 1, 4, 5], [1, 2, 3, 4]]
    splits[2, 0] = range(6)
    chosen = splits[random.integers(3 if mixed else 1, size=len(origins))]
    faces = np.where(chosen < 0, -1, origins + corners[chosen]).reshape(-1, 6)
    return Mesh(points, faces[faces[:, 0] >= 0, : 6 if mixed else 3])


def printed(row: str, table: np.ndarray) -> Iterator[bytes]:
    for part in np.array_split(table, 100):
        yield (row * len(part) % tuple(part.ravel().tolist())).encode()


def counted(faces: np.ndarray) -> np.ndarray:
    return np.column_stack([(faces >= 0).sum(axis=1), faces])


def text_rows(mesh: Mesh) -> Iterator[bytes]:
    yield from printed("%.6f %.6f %.6f\n", mesh.points)
    for part in printed("%d" + " %d" * mesh.faces.shape[1] + "\n", counted(mesh.faces)):
        yield part.replace(b" -1", b"")


def obj(mesh: Mesh, number: str = "%.6f") -> Iterator[bytes]:
    yield from printed(f"v {number} {number} {number}\n", mesh.points)
    for part in printed("f" + " %d" * mesh.faces.shape[1] + "\n", mesh.faces + 1):
        yield part.replace(b" 0", b"")


def textured_obj(mesh: Mesh) -> Iterator[bytes]:
    yield from printed("v %.6f %.6f %.6f\n", mesh.points)
    yield from printed("vt %.6f %.6f\n", mesh.points[:, :2] / 10 + 0.5)
    yield from printed("vn %.4f %.4f %.4f\n", mesh.points / 10)
    yield from printed("f" + " %d/%d/%d" * 3 + "\n", mesh.faces.repeat(3, axis=1) + 1)


def off(mesh: Mesh) -> Iterator[bytes]:
    yield f"OFF\n{len(mesh.points)} {len(mesh.faces)} 0\n".encode()
    yield from text_rows(mesh)


def ply(mesh: Mesh, encoding: str = "binary_little_endian") -> Iterator[bytes]:
    yield (
        f"ply\nformat {encoding} 1.0\nelement vertex {len(mesh.points)}\n"
        + "".join(f"property float {axis}\n" for axis in "xyz")
        + f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\n"
        + "end_header\n"
    ).encode()
    if encoding == "ascii":
        yield from text_rows(mesh)
        return
    yield mesh.points.astype("<f4").tobytes()
    rows = counted(mesh.faces).astype("<i4", order="C")
    is_written = (rows >= 0).repeat(4, axis=1)
    is_written[:, 1:4] = False  # The count takes one byte.
    yield rows.view(np.uint8)[is_written].tobytes()


def text_stl(mesh: Mesh) -> Iterator[bytes]:
    corners = "vertex %.6f %.6f %.6f\n" * 3
    facet = f"facet normal 0 0 1\nouter loop\n{corners}endloop\nendfacet\n"
    yield b"solid terrain\n"
    yield from printed(facet, mesh.points[mesh.faces])
    yield b"endsolid terrain\n"


def by_hand(
    parts: Callable[[Mesh], Iterator[bytes]], mixed: bool = False
) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(parts(terrain(mixed)))

    return write


def by_trimesh(path: Path) -> None:
    trimesh.Trimesh(*terrain(False), process=False).export(path)


def by_pypcd4(path: Path) -> None:
    points = terrain(False).points.astype(np.float32)
    pypcd4.PointCloud.from_xyz_points(points).save(path)


def by_laspy(path: Path) -> None:
    cloud = laspy.create()
    cloud.xyz = terrain(False).points * 100
    cloud.write(path)


text_ply = functools.partial(ply, encoding="ascii")
WRITERS = {
    "OBJ": by_hand(obj),
    "OBJ, mixed polygons": by_hand(obj, mixed=True),
    "OBJ, 17 digits": by_hand(functools.partial(obj, number="%r")),
    "OBJ, with `vt` and `vn`": by_hand(textured_obj),
    "OFF": by_hand(off),
    "OFF, mixed polygons": by_hand(off, mixed=True),
    "PLY, binary": by_hand(ply),
    "PLY, binary, mixed polygons": by_hand(ply, mixed=True),
    "PLY, text": by_hand(text_ply),
    "PLY, text, mixed polygons": by_hand(text_ply, mixed=True),
    "STL, binary": by_trimesh,
    "STL, text": by_hand(text_stl),
    "GLB": by_trimesh,
    "XYZ (points)": by_hand(lambda mesh: printed("%.6f %.6f %.6f\n", mesh.points)),
    "PCD, compressed (points)": by_pypcd4,
    "LAS (points)": by_laspy,
    "LAZ (points)": by_laspy,
}


def load(path: Path) -> tuple[float, float]:
    def once() -> float:
        start = time.perf_counter()
        graph = gdl.Graph.from_file(path)
        seconds = time.perf_counter() - start
        # The grid's last column is in no face, and STL has only faces.
        assert graph.num_nodes >= SIDE * (SIDE - 1)
        return seconds

    megabytes = measure.peak_megabytes(once)
    return statistics.median(once() for _ in range(ROUNDS)), megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="only the rows that have one of these")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    arguments = parser.parse_args()
    if arguments.write and arguments.words:
        parser.error("--write takes all the rows")
    rows = []
    with tempfile.TemporaryDirectory() as folder, measure.process() as process:
        for name, write in WRITERS.items():
            if any(word in name for word in arguments.words or [""]):
                path = Path(folder, f"terrain.{name[:3].lower()}")
                write(path)
                seconds, megabytes = process.submit(load, path).result()
                size = path.stat().st_size / 1e6
                rows.append([name, f"{size:.0f}", f"{seconds:.1f}", f"{megabytes:.0f}"])
    table = measure.table(["Format", "File, MB", "Seconds", "Peak memory, MB"], rows)
    report = f"On {measure.machine()}:\n\n{table}\n"
    print(report)
    if arguments.write:
        PAGE.write_text(re.sub(r"(?m)^On .*:\n\n(\|.*\n)+", report, PAGE.read_text()))


if __name__ == "__main__":
    main()
