"""What SplineUNet is compared with, on the data and splits of the examples.

python -m benchmarks.baselines forest|nearest|diffusion [--folder COPY]

`forest` needs scikit-learn.
"""

import argparse
import itertools
from typing import Any

import keras
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import keras_gdl as gdl
from keras_gdl.models.spline_u_net import _normalized
from keras_gdl.models.survey import Survey


def features_of(scan: gdl.Graph) -> np.ndarray:
    """The returns, the heights above the lowest points nearby, and local shapes."""
    assert scan.positions is not None
    points = scan.positions - scan.positions.min(axis=0)
    columns = [x for name, x in scan.node_data.items() if name != "classification"]
    cells = tuple((points[:, :2] // 0.5).astype(int).T)
    lowest = np.full([axis.max() + 1 for axis in cells], np.inf)
    np.minimum.at(lowest, cells, points[:, 2])
    for side in (1, 3, 7, 15, 41):
        columns.append(points[:, 2] - ndimage.minimum_filter(lowest, side)[cells])
    for k in (10, 30):
        distances, neighbours = KDTree(points).query(points, k)
        offsets = points[neighbours] - points[neighbours].mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets)
        small, middle, large = (values / values[:, 2:].clip(1e-12)).T
        columns += [large - middle, middle - small, small, abs(vectors[:, 2, 0])]
        columns += [distances[:, -1], offsets[:, 0, 2], offsets[..., 2].std(axis=1)]
    return np.column_stack(columns)


def forest(folder: str | None) -> None:
    from sklearn.ensemble import RandomForestClassifier

    data = gdl.datasets.load_lidar_hd(folder)

    def table(scans: list[gdl.Graph]) -> tuple[np.ndarray, np.ndarray]:
        labels = np.concatenate([scan.node_data["classification"] for scan in scans])
        return np.concatenate([*map(features_of, scans)])[labels < 7], labels[
            labels < 7
        ]

    (x, y), (unseen, truth) = table(data.train), table(data.test)
    # The class weights of examples/lidar.py.
    weights = np.bincount(y)[y] ** -0.5
    trees = RandomForestClassifier(100, min_samples_leaf=3, n_jobs=-1, random_state=0)
    predicted = trees.fit(x, y, weights).predict(unseen)
    miou = keras.metrics.IoU(7, list(data.classes))(truth, predicted)
    print(f"accuracy {np.mean(predicted == truth):.2%}, mIoU {float(miou):.2%}")


def nearest(folder: str | None) -> None:
    """Aligns by principal axes, and copies the labels of the closest training shape."""
    data = gdl.datasets.load_rna_surfaces(folder)
    align = gdl.layers.CenteredPositions(align=True)
    trees = [KDTree(align(mesh.positions)) for mesh in data.train]
    turns = [x for x in itertools.product((1, -1), repeat=3) if np.prod(x) > 0]
    are_right = []
    for mesh in data.test:
        poses = np.array(turns)[:, None] * align(mesh.positions).numpy()
        some = poses[:, :: max(1, mesh.num_nodes // 100)]
        # A far point counts as 10 away, which spares most of its search.
        found = (tree.query(some, distance_upper_bound=10)[0] for tree in trees)
        gaps = np.array([distances.clip(0, 10).mean(axis=1) for distances in found])
        shape, pose = np.unravel_index(gaps.argmin(), gaps.shape)
        labels = data.train[shape].node_data["label"][
            trees[shape].query(poses[pose])[1]
        ]
        are_right.append(labels == mesh.node_data["label"])
    print(f"{np.concatenate(are_right).mean():.2%} of the vertices are right")


def diffusion(folder: str | None, modes: int = 32, epochs: int = 8) -> None:
    """Four blocks of `HeatDiffusion`, on the inputs that SplineUNet gets."""
    data = gdl.datasets.load_rna_surfaces(folder)

    def with_basis(mesh: gdl.Graph) -> gdl.Graph:
        values, *rows = map(np.float32, gdl.surface_spectrum(mesh, modes))
        added = dict(zip(("vectors", "mass"), rows, strict=True))
        fields = {
            "node_data": {**mesh.node_data, **added},
            "graph_data": {"values": values},
        }
        return mesh.replace(edges=[], **fields)

    keras.utils.set_random_seed(0)
    train, test = (
        gdl.GraphDataset(
            [*map(with_basis, x)], "label", None, 1, x is data.train, faces=True
        )
        for x in (data.train, data.test)
    )
    inputs = train.inputs()
    sizes, basis = (
        inputs["graph_sizes"],
        {n: inputs[n] for n in ("values", "vectors", "mass")},
    )
    radius = Survey(train, ()).extent()
    points = gdl.layers.CenteredPositions(radius, True)(inputs["positions"], sizes)
    spread = keras.initializers.RandomNormal(stddev=4)
    phases = keras.layers.Dense(32, None, False, spread, trainable=False)(points)
    normals = gdl.layers.VertexNormals()(points, inputs["faces"])

    def dense(*parts: Any) -> Any:
        x = keras.layers.Dense(96, use_bias=False)(keras.ops.concatenate(parts, 1))
        return _normalized(x)

    x = dense(points, keras.ops.sin(phases), keras.ops.cos(phases), normals)
    for _ in range(4):
        x += dense(x, gdl.layers.HeatDiffusion()(x, basis, sizes))
    model = keras.Model(inputs, keras.layers.Dense(data.classes, "softmax")(x))
    rate = keras.optimizers.schedules.CosineDecay(0.005, epochs * len(train))
    model.compile(keras.optimizers.AdamW(rate, 0.01), "sparse_categorical_crossentropy")
    model.fit(train, epochs=epochs, verbose=2)
    are_right = [model.predict_on_batch(x).argmax(axis=1) == y for x, y in test]
    print(f"{np.concatenate(are_right).mean():.2%} of the vertices are right")


def main() -> None:
    baselines = {each.__name__: each for each in (forest, nearest, diffusion)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", choices=baselines)
    parser.add_argument("--folder", help="a copy of the data set")
    arguments = parser.parse_args()
    baselines[arguments.baseline](arguments.folder)


if __name__ == "__main__":
    main()
