"""What Keras lacks under `MultiWorkerMirroredStrategy`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.internals.layers import wrap_method


def count(strategy: tf.distribute.Strategy) -> int:
    replicas = strategy.num_replicas_in_sync
    # The default strategy doesn't list its device.
    return replicas // len(strategy.extended.worker_devices) if replicas > 1 else 1


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """The task `chief`, or the first worker of a cluster that has none."""
    if count(strategy) == 1:
        return True
    cluster = strategy.cluster_resolver
    leader = "chief" if "chief" in cluster.cluster_spec().jobs else "worker"
    return cluster.task_type == leader and not cluster.task_id


def gathered(strategy: tf.distribute.Strategy, values: np.ndarray) -> np.ndarray:
    """The int64 `values` of all workers, joined. All must call this."""
    replicas = strategy.num_replicas_in_sync // count(strategy)

    def once_for_each_worker(context: Any) -> tf.Tensor:
        is_first = context.replica_id_in_sync_group % replicas == 0
        return tf.constant(values if is_first else values[:0], tf.int64)

    parts = strategy.experimental_distribute_values_from_function(once_for_each_worker)
    return strategy.gather(parts, axis=0).numpy()


def from_chief(
    strategy: tf.distribute.Strategy, contents: bytes | None
) -> bytes | None:
    """The chief's `contents` on every worker. The others pass None."""
    if count(strategy) == 1:
        return contents
    size = gathered(
        strategy, np.array([-1 if contents is None else len(contents)])
    ).max()
    if size <= 0:  # TensorFlow crashes if it gathers nothing at all.
        return None if size < 0 else b""
    padded = b"" if contents is None else contents + bytes(-size % 8)
    return gathered(strategy, np.frombuffer(padded, np.int64)).tobytes()[:size]


def give_logs_an_axis(model: keras.Model) -> None:
    """Keras averages the workers' logs along axis 0, and fails on its own scalars.

    A model belongs to its strategy for life, so its steps stay wrapped.
    """
    for name in ("train_step", "test_step"):
        wrap_method(model, name, _with_axis)


def _with_axis(_: keras.Model, step: Callable[[Any], Any], batch: Any) -> Any:
    logs = keras.tree.map_structure(tf.convert_to_tensor, step(batch))
    return keras.tree.map_structure(lambda x: x if x.shape.rank else x[None], logs)
