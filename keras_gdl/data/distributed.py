"""Whole graphs for each replica of a `tf.distribute` strategy.

Keras has no hook for this. It cuts every array of an ordinary dataset along axis 0.
"""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.data import steps, workers
from keras_gdl.internals import reading


class DistributedBatches(tf.distribute.DistributedDataset, tf.data.Dataset):
    """Yields each batch of one of our datasets as per-replica values.

    The second base makes Keras accept it, and the first makes Keras leave it uncut.
    """

    def __init__(self, dataset: Any, strategy: tf.distribute.Strategy) -> None:
        if not hasattr(strategy, "num_replicas_in_sync"):
            raise TypeError(
                "`strategy` must be a tf.distribute.Strategy. Received: "
                f"{type(strategy).__name__}."
            )
        self.dataset, self._strategy = dataset, strategy
        self._workers = workers.count(strategy)
        self._own_replicas = strategy.num_replicas_in_sync // self._workers
        if self._workers > 1:
            self._check_workers_agree()

    def __iter__(self) -> Iterator[Any]:
        if (reader := reading.reader()) is None:
            return self._epoch(None, None)
        self._check_strategy(reader.model)
        current = self.dataset._pass_for(reader, sets_order=reader.method == "fit")
        if reader.stage != "build":
            return self._epoch(current, reader)
        if self._workers > 1:
            workers.give_logs_an_axis(reader.model)
        # Keras takes one batch for its shapes, and would average it over the replicas,
        # whose shapes differ.
        return iter([self._first_batch()])

    def __len__(self) -> int:
        return self.dataset._length

    def __repr__(self) -> str:
        replicas = self._strategy.num_replicas_in_sync
        return f"DistributedBatches({len(self)} batches, {replicas} replicas)"

    def set_epoch(self, epoch: int) -> None:
        self.dataset.set_epoch(epoch)

    def cardinality(self) -> int:
        return len(self)

    @property
    def element_spec(self) -> Any:
        """Of one replica's share."""
        return keras.tree.map_structure(_spec_of, self._first_batch())

    def map(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "A distributed GraphDataset takes neither `class_weight` nor `map`. Give "
            "GraphDataset `sample_weights` or a `transform` instead."
        )

    def _inputs(self) -> list[Any]:
        return []

    def _first_batch(self) -> Any:
        return self.dataset._batch(self.dataset._numbers(0), self.dataset._epoch)

    def _epoch(self, current: Any, reader: reading.Reader | None) -> Iterator[Any]:
        """Keras asks for the next epoch ahead of time, so this begins with its first
        batch. It stops at the last one, so nothing after that would run."""
        dataset, count = self.dataset, len(self)
        trains = reader is not None and reader.method == "fit"
        if reader is not None:
            dataset._begin(current)
            count = min(reader.iterator.steps_per_epoch or count, count)
        epoch, batches = dataset._epoch, [*map(dataset._numbers, range(count))]
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(self._share, batches[0], epoch, trains)
            for numbers in batches[1:]:
                ready = coming.result()
                coming = thread.submit(self._share, numbers, epoch, trains)
                if ready is not None:
                    yield ready
        dataset.on_epoch_end()
        if reader is not None and count < len(self):
            reader.read_in_order()
        if (ready := coming.result()) is not None:
            yield ready
        if trains:  # In place of the batches that were left out.
            raise tf.errors.OutOfRangeError(None, None, "The epoch has ended.")

    def _share(self, numbers: np.ndarray, epoch: int, trains: bool) -> Any:
        """None for a batch that is no step of training, on all workers alike."""
        replicas = self._strategy.num_replicas_in_sync
        shares = np.array_split(np.arange(len(numbers)), replicas)
        own = []

        def for_replica(context: Any) -> Any:
            # `predict` joins the first replicas of all workers, then the second ones.
            worker, turn = divmod(context.replica_id_in_sync_group, self._own_replicas)
            share = shares[turn * self._workers + worker]
            part = slice(share[0], share[-1] + 1) if len(share) else slice(1)
            batch = self.dataset._batch(numbers, epoch, part)
            rows = slice(None if len(share) else 0)
            own.append(keras.tree.map_structure(lambda x: tf.constant(x[rows]), batch))
            return own[-1]

        batch = self._strategy.experimental_distribute_values_from_function(for_replica)
        is_unsure = trains and not any(steps.has_rows(*part) for part in own)
        if is_unsure and not steps.has_rows(*self.dataset._batch(numbers, epoch)):
            return None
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
        dataset = self.dataset
        plan = np.array([dataset._count, dataset._batch_size, *dataset._numbers(0)])
        checksums = workers.gathered(self._strategy, np.array([zlib.crc32(plan.data)]))
        if len(np.unique(checksums)) > 1:
            raise ValueError(
                "The workers would form different batches. Give the dataset the same "
                "graphs, `batch_size` and `seed` on all of them."
            )
        # Without `shuffle` they need none, but `fit` orders the batches by it.
        dataset._seed = int(
            workers.gathered(self._strategy, np.array([dataset._seed]))[0]
        )


def _spec_of(rows: Any) -> tf.TensorSpec:
    return tf.TensorSpec((None, *rows.shape[1:]), rows.dtype)
