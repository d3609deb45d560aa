"""Draws lidar.png, from the labelled.laz that examples/lidar.py has written here."""

from pathlib import Path

import keras_gdl as gdl

data = gdl.datasets.load_lidar_hd()
labels = gdl.Graph.from_file("labelled.laz", ["classification"]).node_data
figure = gdl.plot.labels(
    data.test[0],
    labels["classification"],
    truth="classification",
    names=data.classes,
    ignore=64,
    colors=data.colors,
)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
