"""Six airborne scans from IGN's LiDAR HD programme, which classified their points."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_gdl.datasets.download import data_folder, downloaded
from keras_gdl.files.las import require_libraries
from keras_gdl.graph.graph import Graph

_COMMIT = "ccb4819f4c4a8070f0a93fb1e0c43023d261ed3c"
_URL = f"https://raw.githubusercontent.com/IGNF/ign-pdal-tools/{_COMMIT}/test/data/"
_SHA256 = {
    "77050_627755": "cccc71d7494aa9aff3f48f8d9db02c39a2770ceb8bb292db075123dffa0a63a5",
    "77050_627760": "fa05060618157a4c4e1b2daf4eec03471c9d0621161f6864a443eeb5c4fc21e8",
    "77055_627755": "152177670d187233582f76de8bec5deaa6801eed4fea2b05cbff233f4a19fff4",
    "77055_627760": "9ec2dcda8f64288cdcf5666ed42c528980fc062a9bde00e9f2ee4942259f11f6",
    "77060_627755": "a9249eb7dd24be3a51c0cbce2407b04367a3659cf295c6bee38115fa29fc995a",
    "77060_627760": "eca8f64e559a55aa05b1f7d5567253617318dc24729f3049937adad7f87a994f",
}
_TRAINING_TILES = 4
_CLASSES = {
    1: "other",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
}
_COLORS = {
    1: "#7b68b5",
    2: "#d8c39a",
    3: "#c3e05a",
    4: "#62b84a",
    5: "#1d6b3a",
    6: "#d1583f",
}


class LidarHD(NamedTuple):
    train: list[Graph]
    test: list[Graph]
    classes: dict[int, str]
    colors: dict[int, str]
    train_paths: list[Path]
    test_paths: list[Path]


def load_lidar_hd(
    folder: str | os.PathLike[str] | None = None,
    attributes: Sequence[str] = ("intensity", "return_number", "number_of_returns"),
) -> LidarHD:
    """Loads six adjacent airborne scans of about 50 m, with 405,937 points in all.

    They are from the LiDAR HD programme of France's IGN, in its repository
    IGNF/ign-pdal-tools (MIT licence). Reading them needs the `points` extra.

    Args:
        folder: Where the files are, under the names of that repository's `test/data`
            or as in `77050_627755.laz`. Defaults to `lidar-hd` under `KERAS_GDL_DATA`.
            Missing files are downloaded: 1.6 MB in all.
        attributes: The dimensions to keep as `node_data`, beside `classification`.

    Returns:
        A named tuple of the four western scans as `train`, the two eastern ones as
        `test`, the names of the `classes` 1 to 6, their `colors` for `plot.labels`, and
        the files' `train_paths` and `test_paths`. 210 points have the class 64, which
        is best ignored.
    """
    require_libraries()
    root = data_folder("lidar-hd") if folder is None else Path(folder)
    names = [attributes] if isinstance(attributes, str) else attributes
    paths = [_checked_file(root, tile) for tile in _SHA256]
    scans = [Graph.from_file(path, [*names, "classification"]) for path in paths]
    cut = _TRAINING_TILES
    classes = dict(_CLASSES), dict(_COLORS)
    return LidarHD(scans[:cut], scans[cut:], *classes, paths[:cut], paths[cut:])


def _checked_file(root: Path, tile: str) -> Path:
    name = f"test_data_{tile}_LA93_IGN69.laz"
    path = root / name if (root / name).exists() else root / f"{tile}.laz"
    if not path.exists():
        with downloaded(_URL + name, path, _SHA256[tile]) as file:
            file.replace(path)
    if hashlib.sha256(path.read_bytes()).hexdigest() != _SHA256[tile]:
        raise ValueError(
            f"{path} differs from the published file. Delete it to download it again, "
            "or read it as it is with `Graph.from_file`."
        )
    return path
