"""The B-spline basis in stock TensorFlow ops. It mirrors custom_ops/basis.h.

Between `locate` and the results, the edges are on the last axis: every runtime is slow
to broadcast over a short one.
"""

import math

import numpy as np
import tensorflow as tf

from keras_gdl.ops.spline.layout import Spline


def locate(pseudo: tf.Tensor, spline: Spline) -> tuple[tf.Tensor, tf.Tensor]:
    """The knot cells of `[E, D]` coordinates and the fractions within, both `[D, E]`.

    The cell is a whole float, and valid whatever the coordinate. The coordinate 1 lies
    at the right end of the last cell, which gives it the derivative from the left.
    """
    given = tf.transpose(pseudo, [1, 0])
    zero, one = tf.zeros([], pseudo.dtype), tf.ones([], pseudo.dtype)
    # Comparisons keep NaN, which minimum and maximum don't on every runtime.
    unit = tf.where(given < 0, zero, tf.where(given > 1, one, given))
    if any(spline.closed):
        unit = tf.where(np.array(spline.closed)[:, None], given - tf.floor(given), unit)
    counts = tf.constant(np.array(spline.cells)[:, None], pseudo.dtype)
    scaled = unit * counts
    whole = tf.where(scaled > 0, tf.floor(scaled), zero)
    cells = tf.stop_gradient(tf.minimum(whole, counts - 1))
    return cells, scaled - cells


def pieces(fractions: tf.Tensor, degree: int) -> list[tf.Tensor]:
    """The `degree + 1` uniform B-spline pieces, by the Cox-de Boor recurrence."""
    values = [1 - fractions, fractions]
    for order in range(2, degree + 1):
        rising = [(fractions + (order - 1 - s)) * p for s, p in enumerate(values)]
        falling = [((s + 1) - fractions) * p for s, p in enumerate(values)]
        inner = [a + b for a, b in zip(rising[:-1], falling[1:], strict=True)]
        values = [piece / order for piece in (falling[0], *inner, rising[-1])]
    return values


def tensor_product(factors: list[tf.Tensor]) -> tf.Tensor:
    """All products of one row from each `[n, E]` factor, the first varying fastest."""
    product, edges = factors[0], tf.shape(factors[0])[1]
    for factor in factors[1:]:
        height = product.shape[0] * factor.shape[0]
        product = tf.reshape(tf.expand_dims(factor, 1) * product, [height, edges])
    return product


def weights(fractions: tf.Tensor, spline: Spline) -> tf.Tensor:
    """The `[support, E]` values of the basis functions."""
    axes = tf.unstack(fractions, spline.dimensions)
    return tensor_product([tf.stack(pieces(x, spline.degree)) for x in axes])


def control_points(cells: tf.Tensor, spline: Spline) -> tf.Tensor:
    """The `[support, E]` flat indices that go with `weights`, as int64."""
    order = spline.degree + 1
    points = tf.zeros([], tf.int64)
    for axis, cell in enumerate(tf.unstack(cells, spline.dimensions)):
        steps = np.arange(spline.support)[:, None] // order**axis % order
        along = tf.cast(cell, tf.int64) + steps
        if spline.closed[axis]:
            along %= spline.kernel_size[axis]
        points += along * math.prod(spline.kernel_size[:axis])
    return points


def evaluate(pseudo: tf.Tensor, spline: Spline) -> tuple[tf.Tensor, tf.Tensor]:
    """The weights and their control points, both `[E, support]`."""
    cells, fractions = locate(pseudo, spline)
    values, points = weights(fractions, spline), control_points(cells, spline)
    return tf.transpose(values, [1, 0]), tf.transpose(points, [1, 0])


def evaluate_from_floor(
    pseudo: tf.Tensor, spline: Spline
) -> tuple[tf.Tensor, tf.Tensor]:
    """As `evaluate`, in the documented order: each axis starts at `floor(v)`.

    The orders differ at the right end of the last cell alone. There the first term, of
    value zero, moves to the back.
    """
    _, fractions = locate(pseudo, spline)
    order = spline.degree + 1
    terms = tf.zeros([], tf.int32)
    for axis, fraction in enumerate(tf.unstack(fractions, spline.dimensions)):
        steps = tf.range(spline.support) // order**axis
        shifts = tf.cast(fraction >= 1, tf.int32)[:, None]
        terms += (steps + shifts) % order * order**axis
    values, points = (
        tf.gather(x, terms, batch_dims=1) for x in evaluate(pseudo, spline)
    )
    return values, points
