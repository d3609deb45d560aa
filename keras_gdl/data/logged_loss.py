"""Logs the loss of the whole data set, whatever the size of its batches.

Keras averages the batches' losses, each weighted by the length of its first input. That
is right only if the loss divided by as much. Here each output's loss is weighted by
what it did divide by: its own rows, the labels that it didn't ignore, or the weights'
sum.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_gdl.data.global_loss import GlobalLoss
from keras_gdl.internals.layers import wrap_method
from keras_gdl.internals.losses import OutputLoss


class LoggedLoss(keras.metrics.Mean):
    """As a `Mean`, it holds the steps' whole losses, each weighted by its rows.

    That serves a `compute_loss` which makes any use of the compiled loss. While each
    step computes each output's loss once, the outputs' own means are added up instead.
    """

    def __init__(self, regularizers: Callable[[], list[Any]]) -> None:
        super().__init__(name="loss")
        self._only = keras.metrics.Mean(name="only_output")
        self._rest = keras.metrics.Mean(name="beside_the_outputs")
        self._sums = keras.metrics.Sum(name="sums")
        self._odd_steps = keras.metrics.Sum(name="odd_steps")
        # Of the running step. Unlike tensors, variables outlast a branch of `tf.cond`.
        self._terms = keras.metrics.Sum(name="terms")
        self._rows = keras.metrics.Sum(name="rows")
        self._calls = keras.metrics.Sum(name="calls")
        # Keras would track these as attributes.
        self.__dict__.update(_outputs={}, _regularizers=regularizers)

    def compute(self, output: OutputLoss, *tensors: Any) -> tf.Tensor:
        """One output's loss over the rows of all replicas, which it logs too."""
        is_global = isinstance(output.loss, GlobalLoss)
        loss = output.loss if is_global else GlobalLoss(output.loss)
        value, count = loss.with_count(*tensors)
        if loss.reduction in ("none", None):
            logged, count = _mean(tf.cast(value, self.dtype)), tf.size(value)
        else:
            # Of no rows, Keras leaves the losses unreduced, and a plain mean is NaN.
            value = tf.reduce_sum(value)
            is_void = tf.equal(count, 0) & tf.math.is_nan(value)
            value = tf.where(is_void, tf.zeros_like(value), value)
            # Keras has divided each replica's loss by their number.
            logged = tf.cast(value, self.dtype) * _replicas()
        tracker = output.tracker or self._only
        wrap_method(tracker, "update_state", lambda *_, **__: None)
        if loss.reduction == "sum":
            wrap_method(tracker, "result", lambda own, _: tf.identity(own.total))
            count = tf.constant(1 / _replicas())
        keras.metrics.Mean.update_state(tracker, logged, count)
        self._outputs[output.number] = tracker, output.weight, loss.reduction
        self._terms.update_state(output.weight * logged)
        self._rows.update_state(count)
        self._calls.update_state(1.0)
        return value

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        step = self._terms, self._rows, self._calls
        terms, rows, calls = (tf.identity(metric.total) for metric in step)
        for metric in step:
            metric.reset_state()
        whole = _mean(tf.cast(values, self.dtype))
        if self._reductions() & {"none", None}:
            whole /= _replicas()
        if self._reductions() == {"sum"}:
            terms = whole - sum(_total(x, self.dtype) for x in self._regularizers())
            self._sums.update_state(terms / _replicas())
        given = _total(1 if sample_weight is None else sample_weight, self.dtype)
        weight = tf.where(calls > 0, tf.math.divide_no_nan(rows, calls), given)
        # A step without rows counts for nothing, though its own terms may be NaN.
        whole, rest = (tf.where(weight > 0, x, 0) for x in (whole, whole - terms))
        super().update_state(whole, weight)
        self._rest.update_state(rest, weight)
        self._odd_steps.update_state(tf.not_equal(calls, len(self._outputs)))

    def result(self) -> tf.Tensor:
        if self._reductions() == {"sum"}:
            return self._sums.result() + self._rest.result()
        parts = [w * tracker.result() for tracker, w, _ in self._outputs.values()]
        is_odd = self._odd_steps.result() > 0
        return tf.where(is_odd, super().result(), sum(parts, self._rest.result()))

    def reset_state(self) -> None:
        for variable in self.variables:
            variable.assign(0)

    def _reductions(self) -> set[str | None]:
        return {reduction for *_, reduction in self._outputs.values()}


def _replicas() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def _total(values: Any, dtype: str) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(values, dtype))


def _mean(values: tf.Tensor) -> tf.Tensor:
    count = tf.cast(tf.size(values), values.dtype)
    return tf.math.divide_no_nan(tf.reduce_sum(values), count)
