import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import keras_gdl as gdl
from keras_gdl.models import SplineUNet
from tests.scans import FEATURES, pebble, scan
from tests.support import OnnxModel, exported
from tests.surfaces import lump

SMALL = {"widths": [8, 12, 12], "depth": 1}


def unlabelled(graph):
    return graph.replace(node_data={n: graph.node_data[n] for n in FEATURES})


def scores_of(model, *graphs, **options):
    dataset = gdl.GraphDataset(graphs, batch_size=len(graphs), **options)
    return dataset.split(model.predict_on_batch(dataset[0][0]))


def close_share(a, b):
    """A tie for the last neighbour may go either way, and changes the rows nearby."""
    return np.mean(np.abs(a - b).max(axis=1) < 0.02)


@pytest.fixture(scope="module")
def trained():
    keras.utils.set_random_seed(0)
    turn = gdl.transforms.RandomRotation(axis=2)
    scans = [scan(0), scan(1)]
    train = gdl.TiledDataset(
        scans, "classification", size=15, shuffle=True, transform=turn
    )
    model = SplineUNet(train, 7, FEATURES, **SMALL)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(train, epochs=25, verbose=0)
    return model


def test_it_learns_what_only_the_neighbours_tell(trained):
    [scores] = scores_of(trained, unlabelled(new := scan(2)))
    assert np.mean(scores.argmax(1) == new.node_data["classification"]) > 0.85


def test_training_sees_what_inference_does_in_a_batch_of_one_graph(trained):
    """A tile without buildings has unusual moments. Plain normalization gives 0.09."""
    new = scan(2)
    rural = unlabelled(new.subgraph(new.node_data["classification"] != 6))
    batch, weights = gdl.GraphDataset(rural)[0][0], trained.get_weights()
    served, seen = (trained(batch, training=x).numpy() for x in (False, True))
    trained.set_weights(weights)
    assert np.abs(seen - served).max(axis=1).mean() < 0.04


def test_tiles_get_the_labels_of_the_whole_scan(trained):
    new = unlabelled(scan(2, side=60))
    tiles = gdl.TiledDataset(new, size=20, margin=10)
    [tiled], [whole] = tiles.split(trained.predict(tiles)), scores_of(trained, new)
    assert np.mean(tiled.argmax(1) == whole.argmax(1)) > 0.99


def test_neither_the_offset_nor_the_order_nor_the_batch_matters(trained):
    new = unlabelled(scan(2))
    order = np.random.default_rng(0).permutation(new.num_nodes)
    moved = new.replace(positions=new.positions - [123456.789, 4e6, 1000.1])
    [alone] = scores_of(trained, new)
    shifted, same, mixed = scores_of(trained, moved, new, new.subgraph(order))
    assert_allclose(same, alone, atol=1e-5)
    assert close_share(shifted, alone) > 0.99
    assert close_share(mixed, alone[order]) > 0.99


def test_the_dataset_tells_the_units(tmp_path):
    def untrained_scores(length, gain, origin):
        keras.utils.set_random_seed(0)
        given = scan(0, side=15)
        times = given.node_data["intensity"] * gain + origin
        given = gdl.Graph(
            [], positions=given.positions * length, node_data={"t": times}
        )
        model = SplineUNet(gdl.GraphDataset(given), 3, "t", **SMALL)
        model.save(tmp_path / "model.keras")
        return scores_of(keras.saving.load_model(tmp_path / "model.keras"), given)[0]

    scores = untrained_scores(1, 1.0, 0)
    assert scores.std(axis=0).max() > 0.05
    assert close_share(untrained_scores(1000, 0.01, 3e8), scores) > 0.99


def test_a_missing_value_a_lone_point_and_equal_points_get_probabilities(trained):
    few = unlabelled(scan(2))
    data = {name: x.astype(float) for name, x in few.node_data.items()}
    data["intensity"][::3] = np.nan
    graphs = [few.subgraph(rows) for rows in ([], [5], [1, 2])]
    graphs.append(few.replace(positions=0 * few.positions))
    for scores in scores_of(trained, *graphs):
        assert_allclose(scores.sum(axis=1), 1, rtol=1e-5)
    gappy = few.replace(node_data=data)
    model = SplineUNet(gdl.GraphDataset(gappy), 3, FEATURES, **SMALL)
    assert np.isfinite(scores_of(model, gappy)[0]).all()


@pytest.mark.parametrize("shape", [pebble(0), pebble(1).replace(faces=None)])
def test_an_invariant_one_follows_neither_the_pose_nor_the_numbering(shape):
    faces = {"faces": shape.faces is not None}
    model = SplineUNet(gdl.GraphDataset(shape, **faces), 5, invariant=True, **SMALL)
    order = np.random.default_rng(0).permutation(shape.num_nodes)
    turned = Rotation.random(rng=0).apply(np.array(shape.positions)) + 50
    other = shape.replace(positions=turned).subgraph(order)
    scores, again = scores_of(model, shape, other, **faces)
    assert scores.std(axis=0).max() > 0.05
    assert_allclose(again, scores[order], atol=2e-3)


def test_levels_that_would_have_too_few_points_are_left_out():
    def levels(count):
        meshes = gdl.GraphDataset([pebble(0)] * count)
        layers = SplineUNet(meshes, 3, widths=[2] * 4, depth=1).layers
        return sum(isinstance(layer, gdl.layers.NearestEdges) for layer in layers)

    assert [levels(1), levels(4)] == [3, 4]


def test_it_saves_and_serves_raw_points(trained, tmp_path):
    new = unlabelled(scan(2))
    [scores] = scores_of(trained, new)
    trained.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(scores_of(loaded, new)[0], scores, atol=1e-6)
    options = {"sample": gdl.GraphDataset(new), "native": True, "one_graph": True}
    stock = exported(trained, tmp_path, **options)
    assert sorted(stock.inputs) == sorted(["positions", *FEATURES])
    new = unlabelled(scan(3))
    feed = {"positions": new.positions, **new.node_data}
    assert_allclose(stock(feed), scores_of(trained, new)[0], atol=1e-4)
    one = {name: rows[:1] for name, rows in feed.items()}
    assert stock(one).shape == (1, 7)
    assert stock({name: rows[:0] for name, rows in feed.items()}).shape == (0, 7)


def test_an_invariant_one_serves_vertices_and_faces(tmp_path):
    meshes = gdl.GraphDataset([pebble(0), lump()], batch_size=1, faces=True)
    model = SplineUNet(meshes, 5, invariant=True, widths=[4, 4], depth=1)
    gdl.export_onnx(model, tmp_path / "m.onnx", sample=meshes, one_graph=True)
    served, mesh = OnnxModel(tmp_path / "m.onnx"), pebble(3)
    assert sorted(served.inputs) == ["faces", "positions"]
    feed = {"positions": np.float32(mesh.positions), "faces": np.int64(mesh.faces)}
    assert_allclose(served(feed), scores_of(model, mesh, faces=True)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["colour"]}, r"must have the inputs \['colour'\]"),
        ({"features": "classification"}, "the labels are no input"),
        ({"features": "graph_sizes"}, "for each point"),
        ({"classes": 1}, "`classes`"),
        ({"widths": []}, "`widths`"),
        ({"spacing": 0}, "`spacing`"),
        ({"dataset": [scan(0, 5)]}, "must be a TiledDataset"),
        ({"dataset": gdl.GraphDataset(scan(0, 5).subgraph([0]))}, "no spacing"),
    ],
)
def test_bad_arguments_are_named(options, message):
    tiles = gdl.TiledDataset(scan(0, 10), "classification", size=10)
    with pytest.raises((ValueError, TypeError), match=message):
        SplineUNet(**{"dataset": tiles, "classes": 7, **options})
