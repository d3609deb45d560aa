"""Labels each vertex of an RNA surface with its place in the molecule's chain.

The surfaces lie in any pose. It writes rna.keras; rna.onnx, which takes `positions` and
`faces`; and labelled.ply, which MeshLab opens.
"""

import argparse

import keras
import numpy as np

import keras_gdl as gdl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--folder", help="a copy of the data set")
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--validate", action="store_true", help="test on training meshes")
arguments = parser.parse_args()
keras.utils.set_random_seed(0)

data = gdl.datasets.load_rna_surfaces(arguments.folder)
# The network finds its own edges.
known, unseen = ([mesh.replace(edges=[]) for mesh in meshes] for meshes in data[:2])
if arguments.validate:
    known, unseen = [x for n, x in enumerate(known) if n % 12], known[::12]
bend = gdl.transforms.RandomWarp(1, 25)  # In ångströms.
train = gdl.GraphDataset(
    known, "label", batch_size=1, shuffle=True, transform=bend, faces=True
)
test = gdl.GraphDataset(unseen, "label", batch_size=1, faces=True)

model = gdl.models.SplineUNet(
    train, data.classes, invariant=True, widths=[64, 96, 128, 192, 256], neighbours=12
)
steps = arguments.epochs * len(train)
rate = keras.optimizers.schedules.CosineDecay(
    0.0, 0.97 * steps, warmup_target=0.005, warmup_steps=0.03 * steps
)
model.compile(keras.optimizers.AdamW(rate, 0.01), "sparse_categorical_crossentropy")
# Run the command again, and it goes on where it was stopped.
model.fit(train, epochs=arguments.epochs, callbacks=[gdl.Backup("backup")], verbose=2)
model.save("rna.keras")

predicted = [model.predict_on_batch(inputs).argmax(axis=1) for inputs, _ in test]
labels = [mesh.node_data["label"] for mesh in unseen]
accuracy = np.mean(np.concatenate(predicted) == np.concatenate(labels))
print(f"{accuracy:.2%} of the vertices are right")

palette = np.random.default_rng(0).integers(256, size=(data.classes, 3), dtype=np.uint8)
found = {"label": predicted[0], "colors": palette[predicted[0]]}
unseen[0].replace(node_data=found).to_file("labelled.ply")
gdl.export_onnx(model, "rna.onnx", sample=test, native=True, one_graph=True)
