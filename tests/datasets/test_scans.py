import hashlib
import io
import shutil
import tarfile

import numpy as np
import pytest

from keras_gdl import Graph
from keras_gdl.datasets import lidar_hd, load_lidar_hd, load_rna_surfaces, rna_surfaces

TRIANGLE = b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
RNA = {
    "train.txt": b"b.off\na.off\n",
    "test.txt": b"c.off\n",
    **{f"off/{name}.off": TRIANGLE for name in "abc"},
    **{f"labels/{x}.txt": b"-1\n258\n%d\n" % n for n, x in enumerate("abc")},
}


@pytest.fixture
def tiles(server, monkeypatch):
    folder, url = server
    hashes = {}
    for number, tile in enumerate(lidar_hd._SHA256):
        path = folder / f"test_data_{tile}_LA93_IGN69.laz"
        data = {"classification": [number] * 3}
        Graph([], positions=np.eye(3), node_data=data).to_file(path)
        hashes[tile] = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(lidar_hd, "_SHA256", hashes)
    monkeypatch.setattr(lidar_hd, "_URL", url)
    return folder


def test_lidar_tiles_download_once_and_the_eastern_ones_test(tiles, capsys):
    in_a_clone = load_lidar_hd(tiles, attributes="gps_time")
    assert list(in_a_clone.test[0].node_data) == ["gps_time", "classification"]
    assert not capsys.readouterr().out
    load_lidar_hd()
    assert capsys.readouterr().out.count("Downloading") == 6
    shutil.rmtree(tiles)
    data = load_lidar_hd()
    assert [x.node_data["classification"][0] for x in data.train] == [0, 1, 2, 3]
    assert [x.node_data["classification"][0] for x in data.test] == [4, 5]
    assert [x.stem for x in data.test_paths] == ["77060_627755", "77060_627760"]


def test_an_altered_lidar_tile_is_neither_read_nor_kept(tiles, tmp_path):
    (tiles / "test_data_77050_627755_LA93_IGN69.laz").write_bytes(b"LASF")
    with pytest.raises(ValueError, match="differs from the published file"):
        load_lidar_hd(tiles)
    with pytest.raises(OSError, match=r"77050_627755\.laz is missing, and fetching"):
        load_lidar_hd()
    assert not list((tmp_path / "data" / "lidar-hd").iterdir())


def archive_of(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as tar:
        for name, contents in files.items():
            item = tarfile.TarInfo(f"repository/{name}")
            item.size = len(contents)
            tar.addfile(item, io.BytesIO(contents))
    return stream.getvalue()


@pytest.fixture
def archive(server, monkeypatch):
    folder, url = server
    order = ["train.txt", "test.txt", *(f"off/{x}.off" for x in "bac")]
    order += [f"labels/{x}.txt" for x in "bac"]
    digests = b"".join(hashlib.sha256(RNA[name]).digest() for name in order)
    monkeypatch.setattr(rna_surfaces, "_SHA256", hashlib.sha256(digests).hexdigest())
    monkeypatch.setattr(rna_surfaces, "_URL", f"{url}rna.tar.gz")
    (folder / "rna.tar.gz").write_bytes(archive_of(RNA | {"off/../../other": b""}))
    return folder / "rna.tar.gz"


def test_rna_surfaces_download_once_and_are_checked_at_each_load(archive, tmp_path):
    (folder := tmp_path / "own" / "rna").mkdir(parents=True)
    assert len(load_rna_surfaces(folder, limit=1).train) == 1
    archive.unlink()
    assert len([x for x in folder.parent.rglob("*") if x.is_file()]) == len(RNA)
    (folder / "test.txt").write_bytes(b"c.off\r\n")
    data = load_rna_surfaces(folder)
    labels = [mesh.node_data["label"].tolist() for mesh in data.train + data.test]
    assert labels == [[0, 259, 2], [0, 259, 1], [0, 259, 3]]
    assert data.test_paths == [folder / "off" / "c.off"]
    (folder / "labels" / "a.txt").write_bytes(b"1\n1\n1\n")
    with pytest.raises(ValueError, match="checksum differs"):
        load_rna_surfaces(folder)
    (folder / "off" / "c.off").unlink()
    with pytest.raises(ValueError, match=r"lacks off/c\.off"):
        load_rna_surfaces(folder)


@pytest.mark.parametrize(
    "contents",
    [archive_of(RNA | {"off/a.off": b"OFF"}), archive_of(RNA)[:200], b"<html>"],
    ids=["altered", "cut", "no archive"],
)
def test_a_bad_rna_download_leaves_nothing(archive, tmp_path, contents):
    archive.write_bytes(contents)
    with pytest.raises(OSError, match="didn't give the published data set"):
        load_rna_surfaces()
    assert not list((tmp_path / "data").iterdir())
