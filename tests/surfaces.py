"""Surfaces whose spectra are known."""

import numpy as np
import trimesh

import keras_gdl as gdl

# l (l + 1), each 2 l + 1 times.
SPHERE_VALUES = np.repeat([0, 2, 6, 12], [1, 3, 5, 7])


def sphere(subdivisions=3):
    shape = trimesh.creation.icosphere(subdivisions)
    return gdl.Graph.from_mesh(shape.vertices, shape.faces)


def lump(subdivisions=2, axes=(1, 1.3, 1.7)):
    """An ellipsoid, with no repeated eigenvalue."""
    ball = sphere(subdivisions)
    return ball.replace(positions=ball.positions * axes)


def sheet(side=30):
    """The rectangle of 1 by 1.3, in quads."""
    points = np.indices((side, side)).reshape(2, -1).T * [1, 1.3] / (side - 1)
    corners = np.arange(side**2).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    return gdl.Graph.from_mesh(points, corners + np.array([0, side, side + 1, 1]))


def cloud(points):
    return gdl.Graph([], positions=points)
