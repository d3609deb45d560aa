"""Classifies the points of airborne scans: ground, three heights of plants, buildings.

It writes lidar.keras; lidar.onnx, which takes a scan's positions and features; and
labelled.laz, which CloudCompare opens.
"""

import argparse

import keras
import numpy as np

import keras_gdl as gdl
from keras_gdl.transforms import RandomFlip, RandomRotation, RandomScale

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--folder", help="a copy of the data set")
parser.add_argument("--epochs", type=int, default=60)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--validate", action="store_true", help="test on a training scan")
arguments = parser.parse_args()
keras.utils.set_random_seed(arguments.seed)

features = ["intensity", "return_number", "number_of_returns"]
data = gdl.datasets.load_lidar_hd(arguments.folder, features)
known, unseen, path = list(data.train), data.test, data.test_paths[0]
if arguments.validate:
    unseen, path = [known.pop(2)], data.train_paths[2]

train = gdl.TiledDataset(
    known,
    "classification",
    size=15,
    shuffle=True,
    transform=[RandomRotation(axis=2), RandomFlip(), RandomScale(0.9, 1.1)],
    ignore=64,
    class_weights="sqrt",
)
model = gdl.models.SplineUNet(train, classes=7, features=features)
steps = arguments.epochs * len(train)
rate = keras.optimizers.schedules.CosineDecay(
    0.0, 0.95 * steps, warmup_target=0.005, warmup_steps=0.05 * steps
)
iou = keras.metrics.IoU(7, list(data.classes), sparse_y_pred=False)
model.compile(
    keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc", iou]
)
model.fit(train, epochs=arguments.epochs, verbose=2)
model.save("lidar.keras")

test = gdl.TiledDataset(unseen, "classification", size=25, margin=6, ignore=64)
_, accuracy, miou = model.evaluate(test, verbose=0)
print(f"accuracy {accuracy:.2%}, mIoU {miou:.2%}")

scores = test.split(model.predict(test, verbose=0))[0]
labelled = unseen[0].replace(node_data={"classification": np.argmax(scores, axis=1)})
labelled.to_file("labelled.laz", like=path)
gdl.export_onnx(model, "lidar.onnx", sample=test, native=True, one_graph=True)
