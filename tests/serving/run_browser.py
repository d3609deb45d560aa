"""Drops files on `examples/browser` in Chromium, and compares its labels with Keras's.

Takes a copy of that folder with its packages, a folder that holds playwright-core's
`node_modules`, and Chromium's path.
"""

import contextlib
import functools
import http.server
import json
import sys
import threading
from pathlib import Path

import keras
import laspy
import numpy as np

import keras_gdl as gdl
from tests.serving.run_javascript import node

FEATURES = ["intensity", "return_number", "number_of_returns", "colors"]
COLUMNS = ["x", "y", "z", *FEATURES[:3], "red", "green", "blue"]
POINTS, CLASSES = 1500, 5
WHOLE, TILED = {"size": 100, "margin": 0}, {"size": 12, "margin": 2}


def write_scans(folder):
    """One scan at map coordinates, in each format."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 20, (2, POINTS))
    z = np.sin(x / 3) + 4 * (y > 12) + (x > 10) * rng.exponential(2, POINTS)
    values = [x + 770_500, y + 6_277_500, z, rng.integers(40_000, size=POINTS)]
    values += [*np.sort(rng.integers(1, 8, (2, POINTS)), axis=0)]
    values += [*rng.integers(2**16, size=(3, POINTS))]
    for name, point_format in {"3.las": 3, "7.las": 7, "2.laz": 2, "8.laz": 8}.items():
        las = laspy.create(point_format=point_format)
        las.header.offsets, las.header.scales = [770_000, 6_277_000, 0], [0.001] * 3
        for column, value in zip(COLUMNS, values, strict=True):
            setattr(las, column, value)
        las.write(folder / name)
    table = np.stack([np.array(las[column]) for column in COLUMNS], axis=1)

    save = functools.partial(np.savetxt, fmt="%.17g", comments="")
    save(folder / "blanks.xyz", table, header="# " + " ".join(COLUMNS))
    header = "\ufeff" + ",".join(f'"{name.title()}"' for name in COLUMNS[::-1])
    save(
        folder / "sheet.csv",
        table[:, ::-1],
        delimiter=",",
        newline="\r\n",
        header=header,
        encoding="utf-8",
    )
    gdl.Graph.from_file(folder / "8.laz", COLUMNS[3:]).to_file(folder / "little.ply")
    header = f"ply\nformat {{}} 1.0\nelement vertex {POINTS}\n"
    header += "".join(f"property float64 {name}\n" for name in COLUMNS) + "end_header"
    save(folder / "text.ply", table, header=header.format("ascii"))
    header = header.format("binary_big_endian") + "\n"
    (folder / "big.ply").write_bytes(header.encode() + table.astype(">f8").tobytes())
    return sorted(folder.iterdir())


def write_faulty_files(folder):
    """Returns what the page must say of each."""
    header = " ".join(COLUMNS).encode() + b"\n"
    laz = (folder / "8.laz").read_bytes()
    files = {
        "bare.xyz": (b"0 0 0\n1 0 0\n", "and it has only x, y, z."),
        "other.txt": (header.replace(b"intensity", b"i") + b"0 " * 9, "`intensity`"),
        "empty.txt": (header, "it has no points"),
        "ragged.txt": (header + b"1 2 3\n", "line 2 must have 9 cells"),
        "word.txt": (header + b"0 oak 0 1 1 1 0 0 0", 'a number as `y`, not "oak"'),
        "nan.txt": (header + b"0 0 nan 1 1 1 0 0 0", "finite numbers as `z`"),
        "half.txt": (header + b"0 0 0 .5 1 1 0 0 0", "whole numbers as `intensity`"),
        "photo.jpg": (b"\xff\xd8", "its extension must be"),
        "other.las": (header, "doesn't begin with LASF"),
        "other.ply": (header, "no PLY header"),
        "damaged.laz": (laz.replace(b"laszip encoded", bytes(14)), "can't decompress"),
    }
    for name in ("3.las", "8.laz", "little.ply", "text.ply"):
        files[f"cut-{name}"] = (folder / name).read_bytes()[:5000], "it is truncated"
    for name, (data, _) in files.items():
        (folder / name).write_bytes(data)
    return {folder / name: message for name, (_, message) in files.items()}


def scores_of(model, scan, tiling):
    tiles = gdl.TiledDataset(scan, **tiling)
    return tiles.split(model.predict(tiles, verbose=0))[0]


def balanced_model(scan):
    """Untrained, which is quick, but with a bias that gives each class some points."""
    keras.utils.set_random_seed(0)
    tiles = gdl.TiledDataset(scan, **WHOLE)
    model = gdl.models.SplineUNet(tiles, CLASSES, FEATURES, widths=[8, 8], depth=1)
    model.get_layer("scores").bias.assign(
        -np.log(scores_of(model, scan, WHOLE)).mean(0)
    )
    return model, tiles


@contextlib.contextmanager
def served(folder):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def check_labels(path, shown, scores):
    assert f"{POINTS:,} points in" in shown["message"], shown["message"]
    labels = np.loadtxt(f"{path}.labels", int)
    counts = np.bincount(labels, minlength=CLASSES)
    assert counts.min() > POINTS / 50, f"Too few of some class to tell: {counts}"
    # Rounding may decide between two classes that are this close.
    is_wrong = scores[np.arange(POINTS), labels] < scores.max(axis=1) - 1e-4
    assert not is_wrong.any(), f"{is_wrong.sum()} labels of {path.name} aren't Keras's"
    assert [int(x.split(": ")[1].replace(",", "")) for x in shown["legend"]] == [
        *counts
    ]
    assert sorted(shown["colors"]) == sorted(shown["legend"].values())


def main(page, packages, chromium):
    (folder := page / "scans").mkdir()
    paths = write_scans(folder)
    faults = write_faulty_files(folder)
    scan = gdl.Graph.from_file(paths[0], FEATURES)
    model, tiles = balanced_model(scan)
    gdl.export_onnx(model, page / "model.onnx", sample=tiles, one_graph=True)
    (tiled := folder / "tiled.las").write_bytes((folder / "7.las").read_bytes())

    # The faults go first, so that the rest shows that the page recovers.
    drops = {**dict.fromkeys([*faults, *paths], WHOLE), tiled: TILED}
    given = json.dumps([{"file": str(path), **x} for path, x in drops.items()])
    with served(page) as url:
        program = Path(__file__).with_name("drop_files.mjs")
        results = node(program, packages, chromium, url, given=given)
    whole, in_tiles = (scores_of(model, scan, tiling) for tiling in (WHOLE, TILED))
    assert (whole.argmax(1) != in_tiles.argmax(1)).any(), "The tiles must matter."
    for path, shown in zip(drops, results, strict=True):
        if path in faults:
            assert faults[path] in shown["message"], (path.name, shown["message"])
            print(shown["message"])
        else:
            check_labels(path, shown, in_tiles if path == tiled else whole)
            print(f"{path.name} has Keras's labels in Chromium")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
