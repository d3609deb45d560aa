"""Finds the bumps and dents on generated meshes: build, fit, export and serve."""

import os
import subprocess
import sys
import timeit

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import keras
import numpy as np
import onnxruntime
import trimesh

import keras_gdl as gdl

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)


def bumpy_sphere() -> tuple[gdl.Graph, np.ndarray]:
    """A mesh, and for each vertex whether it is plain (0), a bump (1) or a dent (2)."""
    sphere = trimesh.creation.icosphere(subdivisions=3)
    heights = np.zeros(len(sphere.vertices))
    for centre in rng.choice(sphere.vertices, 24):
        distances = np.linalg.norm(sphere.vertices - centre, axis=1)
        heights += rng.choice([-0.15, 0.15]) * np.exp(-((distances / 0.25) ** 2))
    sphere.vertices *= (1 + heights[:, None]) * rng.uniform(0.5, 2)
    mesh = gdl.Graph.from_mesh(
        sphere.vertices, sphere.faces, nodes=sphere.vertex_normals
    )
    return mesh, (heights > 0.05) + 2 * (heights < -0.05)


meshes, labels = zip(*(bumpy_sphere() for _ in range(420)), strict=True)
train = gdl.GraphDataset(
    meshes[:400], labels[:400], batch_size=2, shuffle=True, label_level="node"
)
test = gdl.GraphDataset(meshes[400:], labels[400:], batch_size=20, label_level="node")

inputs = train.inputs()
edges = inputs["edges"]
pseudo = gdl.layers.Cartesian()(inputs["positions"], edges, inputs["graph_ids"])
x = inputs["nodes"]  # The normals.
for filters in (16, 32, 32):
    conv = gdl.layers.SplineConv(filters, 5, aggregation="sum", activation="elu")
    x = conv(x, edges, pseudo)
model = keras.Model(inputs, keras.layers.Dense(3, activation="softmax")(x))

rate = keras.optimizers.schedules.CosineDecay(0.01, decay_steps=6 * len(train))
model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
model.fit(train, epochs=6, verbose=2)
batch, expected = test[0]
accuracy = np.mean(model.predict(test, verbose=0).argmax(axis=1) == expected)

gdl.export_onnx(model, "quickstart.onnx", sample=test, native=True)


def serve(library: str | None = None) -> tuple[float, float]:
    """The file's accuracy, and its milliseconds for the test meshes."""
    options = onnxruntime.SessionOptions()
    if library:
        options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession("quickstart.onnx", options)
    feed = {x.name: batch[x.name] for x in session.get_inputs()}
    [scores] = session.run(None, feed)
    seconds = min(timeit.repeat(lambda: session.run(None, feed), number=1))
    return np.mean(scores.argmax(axis=1) == expected), 1e3 * seconds


served_accuracy, milliseconds = serve()

print(f"Always guessing plain: {np.mean(expected == 0):.2%}")
print(f"Keras accuracy:        {accuracy:.2%}")
print(f"onnxruntime accuracy:  {served_accuracy:.2%} in {milliseconds:.1f} ms")

# The same file on our kernels. The command needs a C++ compiler, and prints a path.
command = [sys.executable, "-m", "keras_gdl", "build", "--onnxruntime"]
build = subprocess.run(command, stdout=subprocess.PIPE, text=True)
if build.returncode == 0:
    native_accuracy, milliseconds = serve(build.stdout.splitlines()[-1])
    print(f"With the library:      {native_accuracy:.2%} in {milliseconds:.1f} ms")
