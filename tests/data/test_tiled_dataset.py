import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import transforms
from keras_gdl.graph.tiling import Tiling
from tests.support import two_replicas

FAR = np.array([770_500.0, 6_277_500.0, 20.0])
LOSS = "sparse_categorical_crossentropy"


def scan(seed=0, count=300, extent=(10, 8, 2), offset=0.0):
    rng = np.random.default_rng(seed)
    data = {"id": np.arange(count) + 1000 * seed, "kind": rng.integers(3, size=count)}
    positions = rng.random((count, 3)) * extent + offset
    return gdl.Graph([], rng.normal(size=(count, 2)), positions, node_data=data)


def pointwise(dataset, classes=3):
    inputs = dataset.inputs()
    layer = keras.layers.Dense(classes, activation="softmax")
    return keras.Model(inputs, layer(inputs["nodes"]))


def joined(dataset, name="id"):
    return np.concatenate([batch[0][name] for batch in dataset])


class Recorded(gdl.TiledDataset):
    seen = ()

    def __getitem__(self, index):
        batch = super().__getitem__(index)
        self.seen += (frozenset(batch[0]["id"].tolist()),)
        return batch


@pytest.mark.parametrize("seed", range(12))
def test_each_point_is_in_one_tile_with_all_that_lies_in_its_margin(seed):
    rng = np.random.default_rng(seed)
    size, margin = rng.choice([1.5, 2, 5, 40]), rng.choice([0, 0.5, 3])
    cloud = scan(offset=FAR * (seed % 2))
    if seed % 3 == 0:  # Many points then lie on the tiles' borders.
        cloud = cloud.replace(positions=cloud.positions.round())
    tiles = gdl.TiledDataset(cloud, "kind", 1.0, size=size, margin=margin)
    owners, points = [], cloud.positions[:, :2]
    for inputs, labels, weights in tiles:
        assert "kind" not in inputs
        assert_array_equal(labels, cloud.node_data["kind"][inputs["id"]])
        own = inputs["id"][weights > 0]
        assert np.ptp(points[own], axis=0).max() <= size
        assert np.ptp(points[inputs["id"]], axis=0).max() <= size + 2 * margin
        gaps = np.abs(points[:, None] - points[own]).max(axis=2).min(axis=1)
        assert np.isin(np.flatnonzero(gaps < margin - 1e-6), inputs["id"]).all()
        owners += own.tolist()
    assert sorted(owners) == list(range(300))


def test_a_tile_has_the_edges_and_faces_of_its_subgraph():
    rng = np.random.default_rng(0)
    edges, faces = rng.integers(300, size=(900, 2)), rng.integers(300, size=(900, 3))
    mesh = scan().replace(edges=edges, faces=faces, edge_weights=rng.random(900))
    for (inputs,) in gdl.TiledDataset(mesh, size=5, margin=1, faces=True):
        part = mesh.subgraph(inputs["id"])
        assert len(part.faces)
        for name in ("edges", "faces", "edge_weights"):
            assert_allclose(inputs[name], getattr(part, name), rtol=1e-6)


def test_a_tile_reads_few_points_beside_its_own_and_a_stray_point_costs_one(
    monkeypatch,
):
    cloud = scan(count=40_000, extent=(100, 100, 1), offset=FAR)
    positions = np.vstack([cloud.positions[1:], [0, 0, 0]])
    tiles = gdl.TiledDataset(cloud.replace(positions=positions), size=10, margin=2)
    assert len(tiles) <= 11 * 11 + 1
    read, places = [], Tiling._places
    monkeypatch.setattr(
        Tiling, "_places", lambda self, x: read.append(len(x)) or places(self, x)
    )
    assert len(tiles[50][0]["id"]) <= sum(read) < 1.5 * len(tiles[50][0]["id"])
    assert_array_equal(tiles.split(joined(tiles))[0], cloud.node_data["id"])


@pytest.mark.parametrize(("extent", "size"), [(10, 3), (10, 5), (10, 9), (4, 5)])
def test_random_tiles_cover_each_point_about_once_in_an_epoch(extent, size):
    cloud = scan(count=1000, extent=(extent, extent, 1))
    tiles, covers = gdl.TiledDataset(cloud, size=size, shuffle=True, seed=0), []
    for epoch in range(20):
        tiles.set_epoch(epoch)
        covers.append(np.bincount(joined(tiles), minlength=1000))
    assert 0.85 < np.mean(covers) < 1.35
    assert np.mean(covers, axis=0).min() > 0
    assert (covers[0] != covers[1]).any() == (size < extent)


def test_fit_gets_random_tiles_and_evaluate_and_predict_the_grid():
    tiles = Recorded(scan(), "kind", size=4, shuffle=True, seed=0)
    grid = {frozenset(x["id"].tolist()) for (x,) in gdl.TiledDataset(scan(), size=4)}
    model = pointwise(tiles)
    model.compile("sgd", LOSS)
    model.fit(tiles, epochs=2, verbose=0)
    assert len(set(tiles.seen) - grid) > len(grid)
    for method in (model.evaluate, model.predict):
        tiles.seen = ()
        method(tiles, verbose=0)
        assert set(tiles.seen) == grid


def test_a_random_tile_has_points_that_count():
    cloud = scan(count=1000)
    labels = np.where(cloud.positions[:, 0] < 4, 1, 9)
    tiles = gdl.TiledDataset(cloud, labels, size=2, shuffle=True, ignore=9)
    assert all(weights.any() for _, _, weights in tiles)


def test_margins_and_ignored_points_count_in_no_loss_and_no_metric():
    clouds = [scan(0), scan(1, 200)]
    nodes = np.concatenate([cloud.nodes for cloud in clouds]).astype("float32")
    # Whole tiles have nothing else.
    labels = [np.where(x.positions[:, 0] < 5, 64, x.node_data["kind"]) for x in clouds]
    options = {"size": 4, "margin": 2, "ignore": 64, "class_weights": {2: 5.0}}
    tiles = gdl.TiledDataset(clouds, labels, [1, 2], **options)
    model = pointwise(tiles)
    model.compile("sgd", LOSS, metrics=["accuracy"], weighted_metrics=["acc"])
    logs = model.evaluate(tiles, verbose=0, return_dict=True)

    truth = np.concatenate(labels)
    weights = np.repeat([1, 2], [300, 200]) * np.where(truth == 2, 5, 1)
    scores, weights, truth = (
        x[truth != 64] for x in (model.layers[-1](nodes).numpy(), weights, truth)
    )
    is_right = scores.argmax(axis=1) == truth
    losses = -np.log(scores[np.arange(len(truth)), truth])
    expected = {
        "loss": np.mean(weights * losses),
        "accuracy": is_right.mean(),
        "acc": np.average(is_right, weights=weights),
    }
    assert logs == pytest.approx(expected, rel=1e-5)
    # To the same model, an ordinary weight of 0 still means what it does in Keras.
    whole = gdl.GraphDataset(clouds[0], labels[0] % 64, np.arange(300) < 10)
    is_right = model(whole[0][0]).numpy().argmax(1) == whole[0][1]
    assert model.evaluate(whole, verbose=0)[1] == pytest.approx(is_right.mean())


def test_a_margin_changes_no_step_of_a_model_that_looks_at_no_neighbour():
    weights = []
    for margin in (0, 3):
        keras.utils.set_random_seed(0)
        tiles = gdl.TiledDataset(scan(), "kind", size=4, margin=margin, shuffle=True)
        model = pointwise(tiles)
        model.compile(keras.optimizers.SGD(1.0), LOSS)
        model.fit(tiles, verbose=0)
        weights.append(model.get_weights()[0])
    assert_allclose(*weights, atol=1e-6)


def test_each_of_several_outputs_has_its_own_ignored_labels():
    cloud, kinds = scan(), scan().node_data["kind"]
    labels = {"kind": "kind", "height": cloud.positions[:, 2:]}
    tiles = gdl.TiledDataset(cloud, labels, size=4, margin=1, ignore={"kind": 0})
    inputs = tiles.inputs()
    outputs = {
        "kind": keras.ops.softmax(inputs["positions"]),
        "height": inputs["nodes"],
    }
    model = keras.Model(inputs, outputs)
    model.compile("sgd", {"kind": LOSS, "height": "mse"}, metrics={"kind": "accuracy"})
    logs = model.evaluate(tiles, verbose=0, return_dict=True)
    is_right = cloud.positions.argmax(axis=1) == kinds
    assert logs["kind_accuracy"] == pytest.approx(is_right[kinds != 0].mean())
    errors = (cloud.nodes - labels["height"]) ** 2
    assert logs["height_loss"] == pytest.approx(errors.mean(), rel=1e-5)
    [heights] = tiles.split(model.predict(tiles, verbose=0))["height"]
    assert_allclose(heights, cloud.nodes, rtol=1e-6)


@pytest.mark.parametrize(("rule", "ratio"), [("balanced", 9), ("sqrt", 3)])
def test_class_weights_follow_the_counts_and_have_the_mean_1(rule, ratio):
    labels = np.repeat([1.0, 4.0, np.nan], [180, 20, 100])
    tiles = gdl.TiledDataset(scan(), labels, size=99, ignore=np.nan, class_weights=rule)
    _, given, weights = tiles[0]
    assert tiles.label_counts() == {1: 180, 4: 20}
    assert weights[180] / weights[0] == pytest.approx(ratio)
    assert weights[:200].mean() == pytest.approx(1)
    assert not weights[200:].any() and not given[200:].any()


def test_stored_scans_on_a_map_get_the_results_of_the_whole_scans(tmp_path):
    clouds = [scan(0, offset=FAR), scan(1, 200)]
    gdl.save_graphs(tmp_path / "scans", clouds)
    stored = gdl.load_graphs(tmp_path / "scans")
    tiles = gdl.TiledDataset(stored, size=4, margin=1, batch_size=4, shuffle=True)
    inputs = tiles.inputs()
    edges = gdl.layers.NearestEdges(8, 1.0)(inputs["positions"], inputs["graph_ids"])
    pseudo = gdl.layers.Cartesian(1.0)(inputs["positions"], edges)
    model = keras.Model(
        inputs, gdl.layers.SplineConv(2, 3)(inputs["nodes"], edges, pseudo)
    )
    rows = model.predict(tiles, verbose=0)
    assert len(rows) == 500
    for result, seed, count in zip(tiles.split(rows), (0, 1), (300, 200), strict=True):
        whole = gdl.GraphDataset(scan(seed, count))[0][0]
        assert_allclose(result, model(whole), atol=1e-5)


def test_only_tiles_far_from_the_origin_are_float64():
    def dtype(cloud, **options):
        return gdl.TiledDataset(cloud, size=4, **options)[0][0]["positions"].dtype

    assert dtype(scan()) == np.float32
    assert dtype(scan(count=3000, extent=(2000, 4, 1))) == np.float64
    assert dtype(scan(offset=FAR), transform=transforms.Center()) == np.float32


def test_labels_margins_and_split_follow_a_transform():
    def reorder(tile, rng):
        return tile.subgraph(rng.permutation(tile.num_nodes))

    ids, steps = scan().node_data["id"], [transforms.RandomRotation(2), reorder]
    tiles = gdl.TiledDataset(scan(), ids, size=4, margin=1, transform=steps)
    assert all((inputs["id"] == labels).all() for inputs, labels, _ in tiles)
    assert sorted(np.concatenate([y[w > 0] for _, y, w in tiles])) == ids.tolist()
    assert_array_equal(tiles.split(joined(tiles))[0], ids)
    thinned = gdl.TiledDataset(scan(), size=4, transform=transforms.RandomDropout())
    with pytest.raises(ValueError, match=r"`transform` leaves out \d+ points"):
        thinned.split(joined(thinned))


def test_a_killed_run_resumes_with_the_same_tiles(tmp_path):
    def kill(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    def run(*callbacks, seed=0, size=4):
        keras.utils.set_random_seed(seed)
        turn = transforms.RandomRotation(2)
        tiles = gdl.TiledDataset(
            scan(), "kind", size=size, margin=1, shuffle=True, transform=turn
        )
        model = pointwise(tiles)
        model.compile("sgd", LOSS)
        model.fit(tiles, epochs=3, callbacks=list(callbacks), verbose=0)
        return model.get_weights()[0]

    with pytest.raises(KeyboardInterrupt):
        run(gdl.Backup(tmp_path), keras.callbacks.LambdaCallback(on_epoch_begin=kill))
    with pytest.raises(ValueError, match="of another data set"):
        run(gdl.Backup(tmp_path), size=4.1)
    assert_array_equal(run(gdl.Backup(tmp_path), seed=1), run())


def test_two_replicas_score_and_predict_as_one_device():
    strategy = two_replicas()
    tiles = gdl.TiledDataset(
        scan(), "kind", size=4, margin=1, batch_size=4, shuffle=True
    )
    with strategy.scope():
        model = pointwise(tiles)
        model.compile("sgd", LOSS, metrics=["accuracy"])
    shared = tiles.distribute(strategy)
    [scores] = tiles.split(model.predict(shared, verbose=0))
    assert_allclose(scores, model.layers[-1](scan().nodes), atol=1e-6)
    kinds = scan().node_data["kind"]
    expected = -np.log(scores[range(300), kinds]), scores.argmax(1) == kinds
    assert_allclose(model.evaluate(shared, verbose=0), np.mean(expected, 1), rtol=1e-5)


def test_a_label_beyond_the_classes_is_named_before_the_first_step():
    labels = np.where(np.arange(300) < 7, 64, 1)
    tiles = gdl.TiledDataset(scan(), labels, size=4)
    model = pointwise(tiles)
    model.compile("sgd", LOSS)
    with pytest.raises(ValueError, match=r"\[0, 3\).*\[64\], on 7 points.*`ignore`"):
        model.fit(tiles, verbose=0)
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(ignore_class=64))
    assert np.isfinite(model.evaluate(tiles, verbose=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graphs": []}, "sequence of at least one"),
        ({"graphs": [scan(), scan(count=0)]}, "scan 1 is empty"),
        ({"graphs": ["scan.laz"]}, "Graph.from_file"),
        ({"graphs": gdl.Graph([[0, 1]])}, "needs `positions`"),
        ({"graphs": [scan(), scan().replace(node_data={})]}, "0 has `id`.*graph 1"),
        ({"graphs": scan(count=1)}, "more than one point"),
        ({"size": 0.01}, "alone in theirs"),
        ({"size": 1e-12}, "at most 134,217,728 tiles"),
        ({"size": 0}, "`size` must be a positive"),
        ({"margin": -1}, "`margin` must be at least 0"),
        ({"labels": "class"}, r"scan 0 has \['id', 'kind'\]"),
        ({"labels": [0, 1]}, "one entry for each point"),
        ({"ignore": 1}, "without `labels`"),
        ({"labels": "kind", "ignore": [0, 1, 2]}, "leave some points"),
        ({"labels": np.ones((300, 2)), "ignore": 0}, "one number for each point"),
        ({"labels": "kind", "class_weights": {0: -1}}, "at least 0"),
        ({"labels": "kind", "class_weights": "auto"}, "'balanced', 'sqrt'"),
        ({"transform": lambda *_: scan(count=2)}, "must keep a tile's `node_data`"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gdl.TiledDataset(**{"graphs": scan(), "size": 4, **options})


def test_split_refuses_rows_that_are_not_the_grids():
    with pytest.raises(ValueError, match=r"300 points.*Received: 299 rows"):
        gdl.TiledDataset(scan(), size=4, margin=1).split(np.zeros(299))
    with pytest.raises(ValueError, match="those of the grid"):
        gdl.TiledDataset(scan(), size=4, shuffle=True).split(np.zeros(300))
