"""The example scripts from end to end, on tiny made-up data.

No node holds its own label, and no test sample is a training sample.

CI runs the quickstart itself, from the installed wheel.
"""

from types import SimpleNamespace

import numpy as np
import trimesh

import keras_gdl as gdl
from tests.graphs import ring, undirected
from tests.support import random_mesh


def stripes(rng, count, side):
    """Images of noisy stripes, and whether those are upright. They start anywhere."""
    labels = np.arange(count) % 2
    rows = (np.arange(side) + rng.integers(2, size=(count, 1))) % 2
    images = np.tile(200 * rows[..., None], side)
    images[labels == 1] = images[labels == 1].swapaxes(1, 2)
    return (images + rng.integers(50, size=images.shape)).astype("uint8"), labels


def test_cora(run, monkeypatch, check_accuracy):
    """A paper's class is the word of the more famous of the two papers it cites."""
    rng, papers = np.random.default_rng(0), np.arange(2708)
    words, famous = rng.integers(7, size=2708), rng.integers(100, size=2708)
    sources = np.concatenate([famous, rng.integers(100, 2708, size=2708 + 1000)])
    targets = np.concatenate([papers, papers, np.repeat(papers[:100], 10)])
    graph = gdl.Graph(np.stack([sources, targets], 1), np.eye(7)[words])
    data = SimpleNamespace(graph=graph, labels=words[famous])
    monkeypatch.setattr(gdl.datasets, "load_planetoid", lambda *_: data)
    check_accuracy(run("cora", "--seeds", 1, "--epochs", 60)["results"][0])


def test_mesh_correspondence_on_a_folder(run, tmp_path, check_accuracy):
    """All vertices have the same feature, so only the convolutions tell them apart."""
    rng = np.random.default_rng(0)
    mesh = random_mesh(rng, 20)
    for number in range(20):
        stretched = mesh.positions @ (np.eye(3) + rng.normal(0, 0.1, (3, 3)))
        bent = stretched + 0.1 * np.sin(2 * stretched[:, ::-1] + rng.uniform(0, 7, 3))
        shape = trimesh.Trimesh(bent, mesh.faces, process=False)
        shape.export(tmp_path / f"tr_reg_{number:03}.ply")
    results = run("mesh_correspondence", tmp_path, "--epochs", 4)
    check_accuracy(np.mean(results["in_keras"] == np.arange(20)))
    assert np.array_equal(results["in_keras"], results["in_onnx"])


def test_mnist_grid(run, monkeypatch, check_accuracy):
    rng = np.random.default_rng(0)
    splits = stripes(rng, 40, 28), stripes(rng, 60, 28)
    monkeypatch.setattr(gdl.datasets, "load_mnist", lambda _: splits)
    check_accuracy(run("mnist_grid", "--epochs", 15)["accuracy"])


def test_mnist_superpixels(run, monkeypatch, check_accuracy):
    rng, grid = np.random.default_rng(0), gdl.Graph.from_grid((4, 4), radius=1)

    def graph_of(image):
        positions = grid.positions + rng.normal(0, 0.1, (16, 2))
        return gdl.Graph(grid.edges, image.reshape(16, 1) / 255, positions)

    splits = stripes(rng, 128, 4), stripes(rng, 100, 4)
    splits = [([*map(graph_of, images)], labels) for images, labels in splits]
    monkeypatch.setattr(gdl.datasets, "load_mnist_superpixels", lambda *_: splits)
    check_accuracy(run("mnist_superpixels", "--polar", "--epochs", 10)["accuracy"])


def test_tu_graphs(run, monkeypatch, check_accuracy):
    """Rings, and rings with leaves, of the same numbers of nodes and edges."""
    rng, labels = np.random.default_rng(0), np.arange(100) % 2

    def molecule(label):
        size, leaves = rng.integers(8, 14), 4 * label
        links = [*ring(size - leaves).edges[: size - leaves]]
        links += [(size - 1 - leaf, leaf // 2) for leaf in range(leaves)]
        return undirected(links).replace(nodes=np.eye(3)[rng.integers(3, size=size)])

    graphs = [*map(molecule, labels)]
    monkeypatch.setattr(gdl.datasets, "load_tu", lambda *_: (graphs, labels))
    check_accuracy(np.mean(run("tu_graphs", "--folds", 2, "--epochs", 20)["results"]))
