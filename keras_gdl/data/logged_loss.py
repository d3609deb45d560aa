"""Logs the loss of the whole data set, whatever the size of its batches.

Keras averages the batches' losses, each weighted by the length of its first input. That
is right only if the loss divided by as much. Here each output's loss is weighted by
what it did divide by: its own rows, the labels that it didn't ignore, or the weights'
sum.
"""

import threading
from typing import Any

import keras
import tensorflow as tf

from keras_gdl.data.global_loss import GlobalLoss
from keras_gdl.internals.layers import wrap_method
from keras_gdl.internals.losses import OutputLoss


class LoggedLoss(keras.metrics.Mean):
    """As a `Mean`, it holds what the outputs' losses leave: the regularizers."""

    def __init__(self) -> None:
        super().__init__(name="loss")
        self._only = keras.metrics.Mean(name="only_output")
        # Keras would track these as attributes. Replicas trace in threads of their own.
        self.__dict__.update(_outputs={}, _step=threading.local())

    def compute(self, output: OutputLoss, *tensors: Any) -> tf.Tensor:
        """One output's loss over the rows of all replicas, which it logs too."""
        is_global = isinstance(output.loss, GlobalLoss)
        loss = output.loss if is_global else GlobalLoss(output.loss)
        value, count = loss.with_count(*tensors)
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        # Keras has divided each replica's loss by their number.
        logged = tf.cast(value, self.dtype) * replicas
        if loss.reduction in ("none", None):
            count = tf.ones([])
        else:
            logged = tf.reduce_sum(logged)
        tracker = output.tracker or self._only
        wrap_method(tracker, "update_state", lambda *_, **__: None)
        if loss.reduction == "sum":
            wrap_method(tracker, "result", lambda own, _: tf.identity(own.total))
            count = tf.constant(1 / replicas)
        keras.metrics.Mean.update_state(tracker, logged, count)
        self._outputs[output.number] = tracker, output.weight
        self._step.__dict__[str(output.number)] = output.weight * logged, count
        return value

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        terms = list(self._step.__dict__.values())
        self._step.__dict__.clear()
        if terms:
            values = tf.cast(values, self.dtype) - sum(term for term, _ in terms)
            sample_weight = terms[0][1]
        super().update_state(values, sample_weight)

    def result(self) -> tf.Tensor:
        parts = [w * tracker.result() for tracker, w in self._outputs.values()]
        return sum(parts, super().result())

    def reset_state(self) -> None:
        super().reset_state()
        self._only.reset_state()
