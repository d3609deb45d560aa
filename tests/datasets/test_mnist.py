import os
import shutil

import pytest
from numpy.testing import assert_array_equal

from keras_gdl import Graph
from keras_gdl.datasets import load_mnist, load_mnist_superpixels
from tests.datasets.samples import write_mnist
from tests.support import FIXTURES


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_GDL_DATA", str(tmp_path))
    return write_mnist(tmp_path / "mnist", 3)


def test_it_reads_the_original_files(images, tmp_path):
    (train, labels), (test, _) = load_mnist()
    assert_array_equal(train, images, strict=True)
    assert_array_equal(test, images[::-1])
    assert labels.tolist() == [0, 1, 2]
    path = tmp_path / "mnist" / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{path.name} is truncated"):
        load_mnist()


def check_superpixels(images):
    (graphs, _), _ = load_mnist_superpixels(20)
    for graph, image in zip(graphs, images, strict=True):
        expected = Graph.from_image(image, 20)
        for name in ("edges", "nodes", "positions"):
            assert_array_equal(
                getattr(graph, name), getattr(expected, name), strict=True
            )


def test_superpixels_are_cached_and_a_damaged_cache_is_made_anew(
    images, tmp_path, capsys
):
    for is_computed in (True, False, True):
        check_superpixels(images)
        assert ("3/3" in capsys.readouterr().out) == is_computed
        if not is_computed:
            for path in tmp_path.glob("mnist-superpixels/*/0-*.npy"):
                path.write_bytes(path.read_bytes()[:-1] + b"\xff")


def test_an_interrupted_write_leaves_nothing_behind(images, tmp_path, monkeypatch):
    def fill_the_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.warns(UserWarning, match="can't be cached: No space"):
        check_superpixels(images)
    assert not list((tmp_path / "mnist-superpixels").iterdir())


def test_the_cache_of_the_first_release_is_read_unless_damaged(
    images, tmp_path, capsys
):
    cache = tmp_path / "mnist-superpixels"
    shutil.copytree(FIXTURES / "superpixels" / "0.1.0", cache)
    (graphs, _), _ = load_mnist_superpixels(20)
    assert len(graphs) == 3 and "3/3" not in capsys.readouterr().out
    for path in cache.iterdir():
        # The last such name is in the zip directory.
        head, name, tail = path.read_bytes().rpartition(b"nodes.npy")
        path.write_bytes(head + name.replace(b"o", b"n") + tail)
    check_superpixels(images)
    assert "3/3" in capsys.readouterr().out
