"""An exact search of k-d trees, for many targets at once and in dense tensors.

A target goes down its tree with a *beam*: a fixed number of the nearest nodes of each
level. No point of a node that it drops is nearer than that node's box. So if the best
dropped box loses to the last source found, the result is exact. The few targets for
which it doesn't start again with twice the beam.

A box's distance is rounded as a point's is, and rounding keeps the order. A box also
has the lowest index in it, so the test is exact at ties, and equal points are no slower
than distinct ones by more than a constant factor.
"""

import math
from typing import NamedTuple

import tensorflow as tf

from keras_gdl.ops import segments
from keras_gdl.ops.chunks import divide_up, in_chunks
from keras_gdl.ops.geometry.forest import FAN_OUT, FAR, plant
from keras_gdl.ops.geometry.largest import largest
from keras_gdl.ops.geometry.points import Points, closeness
from keras_gdl.ops.tensors import size_of


class _Rival(NamedTuple):
    """For each target, minus the squared distance and the index of a box or source."""

    score: tf.Tensor
    index: tf.Tensor

    def beats(self, other: "_Rival") -> tf.Tensor:
        wins_tie = tf.equal(self.score, other.score) & (self.index < other.index)
        return (self.score > other.score) | wins_tie


class BeamSearch:
    """See `neighbours.Search`."""

    def __init__(self, points: Points, reach: float) -> None:
        sources, ids, targets, self._target_ids = points.with_targets()
        self._targets: tf.Tensor = targets
        self._none = tf.cast(size_of(sources), tf.int64)
        self._least = -min(reach * reach, FAR * FAR / 2)
        if ids is None:
            ids, graphs = tf.zeros([self._none], tf.int64), tf.ones([], tf.int64)
        else:
            graphs = segments.count_segments(tf.concat([ids, self._target_ids], 0))
        self._forest = plant(sources, ids, graphs)

    def __call__(self, rows: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
        axes = self._targets.shape[1]

        def attempt(
            beam: tf.Tensor, pending: tf.Tensor, done: tf.Tensor, table: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            targets, count = tf.gather(rows, pending), size_of(pending)
            found = in_chunks(
                lambda chunk: self._search(tf.gather(targets, chunk), width, beam),
                count,
                self._at_most(beam, FAN_OUT) * FAN_OUT * axes,
                tf.int64,
            )
            is_exact = tf.gather(found[:, -1], tf.range(count, dtype=tf.int64)) > 0
            exact = segments.indices_where(is_exact)
            return (
                2 * beam,
                tf.gather(pending, segments.indices_where(~is_exact)),
                tf.concat([done, tf.gather(pending, exact)], 0),
                tf.concat([table, tf.gather(found, exact)], 0),
            )

        # So many leaves suffice for about nine in ten targets of a uniform cloud.
        beam = tf.truncatediv((width + 24) * 2**axes, 32)
        numbers = tf.range(size_of(rows), dtype=tf.int64)
        shapes = (), (None,), (None,), (None, None)
        *_, done, table = tf.while_loop(
            lambda _, pending, *__: size_of(pending) > 0,
            attempt,
            (beam, numbers, numbers[:0], tf.zeros([0, width + 1], tf.int64)),
            shape_invariants=tuple(map(tf.TensorShape, shapes)),
        )
        places = segments.segment_sum(numbers, done, size_of(rows))
        return tf.gather(table, places)[:, :-1]

    def _search(self, rows: tf.Tensor, width: tf.Tensor, beam: tf.Tensor) -> tf.Tensor:
        """The targets' sources, and a last column that is 1 where they are exact."""
        targets = tf.unstack(tf.gather(self._targets, rows), axis=1)
        targets = [tf.reshape(x, [-1, 1, 1]) for x in targets]
        slots, dropped = self._descend(rows, targets, beam)
        coordinates, indices = self._forest.leaves
        leaves = _rows_in(indices, tf.truncatediv(slots, FAN_OUT))
        scores = closeness(targets, [tf.gather(x, leaves) for x in coordinates])
        found, last = self._best(scores, tf.gather(indices, leaves), width)
        is_exact = ~((dropped.index < self._none) & dropped.beats(last))
        return tf.concat([found, tf.expand_dims(tf.cast(is_exact, tf.int64), 1)], 1)

    def _descend(
        self, rows: tf.Tensor, targets: list[tf.Tensor], beam: tf.Tensor
    ) -> tuple[tf.Tensor, _Rival]:
        """A slot in each leaf that a target keeps, and the best box that it dropped."""
        forest, column = self._forest, tf.expand_dims(rows, 1)
        lows, highs, indices = forest.branches
        ids = self._target_ids
        graphs = tf.zeros_like(column) if ids is None else tf.gather(ids, column)
        firsts, lasts = (
            tf.gather(forest.firsts, graphs),
            tf.gather(forest.lasts, graphs),
        )
        total = size_of(forest.leaves.indices) * FAN_OUT

        def step(
            span: tf.Tensor, start: tf.Tensor, slots: tf.Tensor, dropped: _Rival
        ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, _Rival]:
            nodes, part = tf.truncatediv(slots, span), tf.truncatediv(span, FAN_OUT)
            places = _rows_in(indices, start + nodes)
            nearest = [
                tf.maximum(
                    tf.minimum(x, tf.gather(high, places)), tf.gather(low, places)
                )
                for x, low, high in zip(targets, lows, highs, strict=True)
            ]
            scores = closeness(targets, nearest)
            if ids is not None:
                # A node that holds other graphs too is alone in its beam, and so first.
                begins = nodes[:, :1] * span + tf.range(FAN_OUT, dtype=tf.int64) * part
                is_other = (begins > lasts) | (begins < firsts - (part - 1))
                scores -= tf.expand_dims(tf.cast(is_other, scores.dtype) * FAR**2, 1)
            # Fewer of the larger nodes lie near a target.
            share = tf.where(part > FAN_OUT**2, 4, tf.where(part > FAN_OUT, 2, 1))
            kept = self._at_most(divide_up(beam, tf.cast(share, tf.int64)), part)
            found, first_out = self._best(scores, tf.gather(indices, places), kept + 1)
            is_better = first_out.beats(dropped)
            dropped = _Rival(
                tf.where(is_better, first_out.score, dropped.score),
                tf.where(is_better, first_out.index, dropped.index),
            )
            slots = tf.gather(forest.slots, found[:, :-1])
            return part, start + divide_up(total, span), slots, dropped

        worst = tf.constant(-math.inf, self._targets.dtype)
        nothing = _Rival(*(tf.fill(tf.shape(rows), x) for x in (worst, self._none)))
        scalar, vector, matrix = map(tf.TensorShape, ([], [None], [None, None]))
        return tf.while_loop(
            lambda span, *_: span > FAN_OUT,
            step,
            (forest.top_span, tf.zeros([], tf.int64), firsts, nothing),
            shape_invariants=(scalar, scalar, matrix, _Rival(vector, vector)),
        )[2:]

    def _best(
        self, scores: tf.Tensor, indices: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, _Rival]:
        """The indices of the best among all children of a beam, and the last one."""
        shape = tf.stack([size_of(scores), -1])
        scores, indices = tf.reshape(scores, shape), tf.reshape(indices, shape)
        best, found = largest(scores, indices, count, self._least, self._none)
        return found, _Rival(best[:, -1], found[:, -1])

    def _at_most(self, beam: tf.Tensor, span: tf.Tensor | int) -> tf.Tensor:
        """A beam needs no more nodes of `span` slots than the largest graph fills."""
        return tf.minimum(beam, divide_up(tf.maximum(self._forest.largest, 1), span))


def _rows_in(table: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """The place of a beam that holds no node reads the table's last, empty row."""
    return tf.minimum(rows, size_of(table) - 1)
