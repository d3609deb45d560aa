"""The examples run on stand-ins, as their data sets are too large to train on here."""

import laspy
import numpy as np

import keras_gdl as gdl
from keras_gdl.datasets.rna_surfaces import RnaSurfaces
from tests.scans import pebble


def test_lidar_learns_and_writes_a_labelled_scan(run, lidar_stand_ins, without_export):
    results = run("lidar", "--epochs", 12)
    assert results["accuracy"] > 0.8
    written, source = map(laspy.read, ("labelled.laz", results["path"]))
    assert np.mean(written.classification == source.classification) > 0.8
    assert np.array_equal(written.intensity, source.intensity)


def test_rna_learns_and_writes_a_labelled_mesh(run, monkeypatch, without_export):
    mesh, turn = pebble(0), gdl.transforms.RandomRotation()
    mesh = mesh.replace(node_data={"label": (mesh.positions > 0) @ [1, 2, 4]})
    poses = [turn(mesh, np.random.default_rng(seed)) for seed in range(12)]
    data = RnaSurfaces(poses[:10], poses[10:], 8, [], [])
    monkeypatch.setattr(gdl.datasets, "load_rna_surfaces", lambda _: data)
    assert run("rna", "--epochs", 12)["accuracy"] > 0.8
    written = gdl.Graph.from_file("labelled.ply", ["label", "colors"])
    assert np.mean(written.node_data["label"] == mesh.node_data["label"]) > 0.8
