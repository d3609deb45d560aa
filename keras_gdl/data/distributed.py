"""Whole graphs for each replica of a `tf.distribute` strategy.

Keras has no hook for this. It cuts every array of an ordinary dataset along axis 0, and
it never tells a dataset which model reads it, so `internals.reader` is asked.
"""

import warnings
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NoReturn

import keras
import numpy as np
import tensorflow as tf

from keras_gdl import internals
from keras_gdl.data import workers
from keras_gdl.data.global_loss import GlobalLoss
from keras_gdl.data.loss_weight import LossWeight

if TYPE_CHECKING:
    from keras_gdl.data.batches import Batches


class DistributedBatches(tf.distribute.DistributedDataset, tf.data.Dataset):
    """Yields each batch as per-replica values.

    The second base makes Keras accept it, and the first makes Keras leave it uncut.
    """

    def __init__(self, dataset: "Batches", strategy: tf.distribute.Strategy) -> None:
        if not hasattr(strategy, "num_replicas_in_sync"):
            raise TypeError(
                "`strategy` must be a tf.distribute.Strategy. Received: "
                f"{type(strategy).__name__}."
            )
        self._dataset, self._strategy = dataset, strategy
        self._workers = workers.count(strategy)
        self._own_replicas = strategy.num_replicas_in_sync // self._workers
        if self._workers > 1:
            self._check_workers_agree()

    def __iter__(self) -> Iterator[Any]:
        dataset = self._dataset
        if reader := internals.reader():
            self._check_strategy(reader.model)
            if reader.method == "build":
                # Keras takes one batch for its shapes, and would average it over the
                # replicas, whose shapes differ. On one device too it ends an epoch.
                _warn_of_local_means(reader.model)
                if self._workers > 1:
                    workers.give_logs_an_axis(reader.model)
                dataset.on_epoch_end()
                yield dataset[0]
                return
            dataset._begin_pass(reader)
        weight = dataset._loss_weight if reader else None
        epoch, batches = dataset._epoch, [*map(dataset._numbers, range(len(dataset)))]
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(self._share, batches[0], epoch, weight)
            for numbers in batches[1:]:
                ready = coming.result()
                coming = thread.submit(self._share, numbers, epoch, weight)
                yield ready
        # Keras stops at the last batch, so nothing after it would run.
        dataset.on_epoch_end()
        yield coming.result()

    def __len__(self) -> int:
        return len(self._dataset)

    def __repr__(self) -> str:
        replicas = self._strategy.num_replicas_in_sync
        return f"DistributedBatches({len(self)} batches, {replicas} replicas)"

    def set_epoch(self, epoch: int) -> None:
        self._dataset.set_epoch(epoch)

    def cardinality(self) -> int:
        return len(self)

    @property
    def element_spec(self) -> Any:
        """Of one replica's share."""
        return keras.tree.map_structure(_spec_of, self._dataset[0])

    def map(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "A distributed GraphDataset takes neither `class_weight` nor `map`. Give "
            "GraphDataset `sample_weights` or a `transform` instead."
        )

    def _inputs(self) -> list[Any]:
        return []

    def _share(self, numbers: np.ndarray, epoch: int, weight: LossWeight | None) -> Any:
        replicas = self._strategy.num_replicas_in_sync
        shares = np.array_split(np.arange(len(numbers)), replicas)

        def for_replica(context: Any) -> Any:
            # `predict` joins the first replicas of all workers, then the second ones.
            worker, own = divmod(context.replica_id_in_sync_group, self._own_replicas)
            share = shares[own * self._workers + worker]
            part = slice(share[0], share[-1] + 1) if len(share) else slice(1)
            batch = self._dataset._batch(numbers, epoch, part)
            batch = weight.added_to(batch) if weight else batch
            rows = slice(None if len(share) else 0)
            return keras.tree.map_structure(lambda x: tf.constant(x[rows]), batch)

        batch = self._strategy.experimental_distribute_values_from_function(for_replica)
        return keras.tree.map_structure(self._traced_for_any_length, batch)

    def _traced_for_any_length(self, values: Any) -> Any:
        """Else each new mix of sizes is traced anew, and a size that is known to be 0
        loses its gradients."""
        if isinstance(values, tf.distribute.DistributedValues):
            parts = self._strategy.experimental_local_results(values)
            spec = type(tf.type_spec_from_value(values))(*map(_spec_of, parts))
            values.__tf_tracing_type__ = spec.__tf_tracing_type__
        return values

    def _check_strategy(self, model: keras.Model) -> None:
        if model.distribute_strategy is not self._strategy:
            raise ValueError(
                "The dataset is distributed by another strategy than the model. Build "
                "and compile the model inside `with strategy.scope():`."
            )

    def _check_workers_agree(self) -> None:
        plan = np.append(self._dataset._order, self._dataset._batch_size)
        checksums = workers.gathered(self._strategy, np.array([zlib.crc32(plan.data)]))
        if len(np.unique(checksums)) > 1:
            raise ValueError(
                "The workers would form different batches. Give the dataset the same "
                "graphs, `batch_size` and `seed` on all of them."
            )


def refuse_cutting(model: keras.Model) -> None:
    """Raises if the model, which reads an ordinary dataset, has several replicas."""
    replicas = model.distribute_strategy.num_replicas_in_sync
    if replicas > 1:
        raise ValueError(
            f"Keras would cut the graphs apart to feed its {replicas} replicas. Pass "
            "`dataset.distribute(strategy)` in place of the dataset, as "
            "`validation_data` too."
        )


def _spec_of(rows: Any) -> tf.TensorSpec:
    return tf.TensorSpec((None, *rows.shape[1:]), rows.dtype)


def _warn_of_local_means(model: keras.Model) -> None:
    if model.distribute_strategy.num_replicas_in_sync == 1:
        return
    losses = keras.tree.flatten(model.loss)
    if not all(loss is None or isinstance(loss, GlobalLoss) for loss in losses):
        warnings.warn(
            "Keras averages the replicas' mean losses, which overweights a replica "
            "with few nodes or graphs. Compile with `gdl.GlobalLoss(loss)`.",
            stacklevel=1,
        )
    for layer in internals.layers_of(model):
        normalizes = isinstance(layer, keras.layers.BatchNormalization)
        if normalizes and layer.trainable and not layer.synchronized:
            warnings.warn(
                f"`{layer.name}` takes each replica's own statistics, which are NaN "
                "for a replica without graphs. Give it `synchronized=True`.",
                stacklevel=1,
            )
