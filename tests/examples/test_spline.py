"""The example scripts from end to end, on tiny made-up data.

CI runs the quickstart itself, from the installed wheel.
"""

import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh

import keras_gdl as gdl
from tests.support import ROOT, OnnxModel, random_mesh


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), None, "__main__")

    return run_example


@pytest.fixture
def digits():
    """Noise, with a bright upper or lower half."""
    labels = np.arange(100) % 2
    images = np.random.default_rng(0).integers(50, size=(100, 28, 28), dtype="uint8")
    images[labels == 0, :14] += 100
    images[labels == 1, 14:] += 100
    return images, labels


def test_cora(run, monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(7, size=2708)
    graph = gdl.Graph(rng.integers(2708, size=(5000, 2)), np.eye(7)[labels])
    data = SimpleNamespace(graph=graph, labels=labels)
    monkeypatch.setattr(gdl.datasets, "load_planetoid", lambda *_: data)
    assert run("cora", "--seeds", 1, "--epochs", 30)["results"][0] > 0.9


def test_mesh_correspondence_on_a_folder(run, tmp_path):
    mesh = random_mesh(np.random.default_rng(0), 20)
    for number in range(10):
        moved = trimesh.Trimesh(mesh.positions + number, mesh.faces, process=False)
        moved.export(tmp_path / f"tr_reg_{number:03}.ply")
    results = run("mesh_correspondence", tmp_path, "--epochs", 5)
    assert np.mean(results["in_keras"] == np.arange(20)) > 0.9
    assert np.array_equal(results["in_keras"], results["in_onnx"])


def test_mnist_grid(run, monkeypatch, digits):
    monkeypatch.setattr(gdl.datasets, "load_mnist", lambda _: (digits, digits))
    assert run("mnist_grid", "--epochs", 8)["accuracy"] > 0.9
    assert len(OnnxModel("mnist_grid.onnx").inputs) == 1


def test_mnist_superpixels(run, monkeypatch, digits):
    split = [gdl.Graph.from_image(image, 16) for image in digits[0]], digits[1]
    monkeypatch.setattr(gdl.datasets, "load_mnist_superpixels", lambda *_: [split] * 2)
    assert run("mnist_superpixels", "--polar", "--epochs", 8)["accuracy"] > 0.9


def test_tu_graphs(run, monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    graphs = [
        random_mesh(rng, 8).replace(nodes=np.eye(2)[[label] * 8]) for label in labels
    ]
    monkeypatch.setattr(gdl.datasets, "load_tu", lambda *_: (graphs, labels))
    assert min(run("tu_graphs", "--folds", 2, "--epochs", 10)["results"]) > 0.9
