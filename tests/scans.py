"""Stand-ins for airborne scans and scanned surfaces."""

import numpy as np

import keras_gdl as gdl
from tests.surfaces import lump

FEATURES = ["intensity", "return_number", "number_of_returns"]


def scan(seed, side=30, density=4):
    """Ground (2), crowns (5) and roofs (6), in centimetres' steps on a map.

    Only the points around one tell its class.
    """
    rng = np.random.default_rng(seed)
    ground = rng.random((density * side**2, 2)) * side
    plots = rng.choice([2, 5, 6], (side // 5, side // 5))
    classes = plots[tuple((ground // 5).astype(int).T)]
    heights = np.where(classes == 5, rng.uniform(1, 5, len(ground)), 3 * (classes == 6))
    points = np.column_stack([ground, heights + 0.3 * ground[:, 0]])
    data = {name: rng.integers(1, 4, len(points)) for name in FEATURES}
    data["classification"] = classes
    return gdl.Graph(
        [], positions=points.round(2) + np.array([7e5, 6e6, 90]), node_data=data
    )


def pebble(seed, subdivisions=2):
    """A closed surface without any symmetry."""
    rng, mesh = np.random.default_rng(seed), lump(subdivisions)
    bumps = np.sin(mesh.positions @ rng.normal(size=(3, 3)) + 1).sum(1, keepdims=True)
    noise = rng.normal(0, 0.01, mesh.positions.shape)
    return mesh.replace(positions=mesh.positions * (1 + 0.1 * bumps) + noise)
