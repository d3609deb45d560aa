import gc
import hashlib
import os
from unittest import mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A test that wants the portable path asks for it. Nothing falls back unnoticed.
os.environ.setdefault("KERAS_GDL_KERNELS", "native")

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_gdl as gdl
from keras_gdl.datasets import lidar_hd
from tests.scans import scan

# For the tests of tf.distribute. It must come before TensorFlow's first op.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0],
    [tf.config.LogicalDeviceConfiguration()] * 2,
)

QUICK_FOLDERS = (
    "keras_gdl/",
    *(
        f"tests/{name}/"
        for name in ("files", "graph", "interop", "layers", "transforms")
    ),
)


def pytest_itemcollected(item):
    if item.nodeid.startswith(QUICK_FOLDERS) and not item.get_closest_marker("slow"):
        item.add_marker("quick")


@pytest.fixture(autouse=True, scope="module")
def _quick_collections():
    """Traces leave millions of objects, which each full collection would walk again."""
    gc.set_threshold(50_000)
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _fresh_keras(doctest_namespace):
    doctest_namespace.update(np=np, keras=keras, gdl=gdl)
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture(params=["native", "portable"])
def kernels(request, monkeypatch):
    """Runs a test on each implementation."""
    monkeypatch.setenv("KERAS_GDL_KERNELS", request.param)
    return request.param


@pytest.fixture
def lidar_stand_ins(tmp_path, monkeypatch):
    """`load_lidar_hd` finds small generated scans in place of its download."""
    (folder := tmp_path / "data" / "lidar-hd").mkdir(parents=True)
    hashes = {}
    for seed, tile in enumerate(lidar_hd._SHA256):
        scan(seed, side=15).to_file(path := folder / f"{tile}.laz")
        hashes[tile] = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(lidar_hd, "_SHA256", hashes)
    monkeypatch.setenv("KERAS_GDL_DATA", str(folder.parent))


@pytest.fixture
def without_export(monkeypatch):
    """For a whole `SplineUNet`, which is slow to export and has tests of its own."""
    stand_in = mock.create_autospec(gdl.export_onnx)
    monkeypatch.setattr(gdl, "export_onnx", stand_in)
