"""The Keras half of `.ci/serving`: writes the files, and what they must compute.

A model's folder holds `model.onnx`, `native.onnx`, and for each case `CASE.npz` and
`CASE.expected.npz`. The second argument is the folder for `cuda_cases`.
"""

import sys
from pathlib import Path

import keras
import numpy as np

import keras_gdl as gdl
from keras_gdl import layers
from tests.export.models import ON_BATCHES
from tests.networks import conv, fixed_grid, geometry, weighted_graph
from tests.serving.cuda_cases import write_cuda_cases
from tests.support import batch_of, random_mesh


def mesh_u_net(inputs):
    def level(x, graph, positions, depth):
        edges, graph_ids = graph["edges"], graph["graph_ids"]
        pseudo = layers.Cartesian()(*geometry(graph, positions))
        # Wide enough for the form that multiplies in blocks.
        x = conv(32, 5)(x, edges, pseudo)
        if depth == 0:
            return x
        clusters = layers.GraclusClusters()(x, edges, graph_ids=graph_ids)
        below = level(
            layers.ClusterPooling()(x, clusters),
            layers.CoarseGraph()(clusters, edges, graph_ids=graph_ids),
            layers.ClusterPooling("mean")(positions, clusters),
            depth - 1,
        )
        x = keras.layers.Concatenate()([x, layers.ClusterUnpooling()(below, clusters)])
        return conv(32, 5)(x, edges, pseudo)

    x = level(inputs["nodes"], inputs, inputs["positions"], depth=2)
    return keras.Model(inputs, keras.layers.Dense(3)(keras.layers.Dropout(0.5)(x)))


def write(folder, model, cases):
    """`cases` holds, by name, what the server is given and what Keras is given."""
    folder.mkdir(parents=True)
    gdl.export_onnx(model, folder / "model.onnx")
    gdl.export_onnx(model, folder / "native.onnx", native=True)
    for name, (arrays, batch) in cases.items():
        outputs = model(batch)
        outputs = outputs if isinstance(outputs, dict) else {"output": outputs}
        np.savez(folder / f"{name}.npz", **arrays)
        np.savez(folder / f"{name}.expected.npz", **outputs)


def main(root):
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    sizes = {"batch": [(30, 99), (0, 0), (200, 900)], "no_edges": [(5, 0)]}
    for name, make in ON_BATCHES.items():
        batches = {
            case: batch_of(*(weighted_graph(rng, *size) for size in graphs))
            for case, graphs in sizes.items()
        }
        write(root / name, make(), {case: (x, x) for case, x in batches.items()})

    x = rng.normal(size=(20, 12, 2)).astype("float32")
    write(root / "fixed_grid", fixed_grid(), {"batch": ({"signals": x}, x)})

    meshes = {"batch": random_mesh(rng, 2000), "tetrahedron": random_mesh(rng, 4)}
    cases = {
        # In the types of a mesh file, which aren't those of the model.
        name: (
            {"vertices": np.float64(mesh.positions), "faces": np.uint32(mesh.faces)},
            batch_of(mesh),
        )
        for name, mesh in meshes.items()
    }
    inputs = gdl.GraphDataset(meshes["tetrahedron"]).inputs()
    write(root / "mesh_u_net", mesh_u_net(inputs), cases)

    # The CUDA provider lacks this operator, which the check of placement must notice.
    control = keras.Input((12, 2), name="signals")
    control = keras.Model(control, keras.ops.arctan(control))
    write(root / "control", control, {"batch": ({"signals": x}, x)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    write_cuda_cases(Path(sys.argv[2]))
