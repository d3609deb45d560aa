"""What the datasets share: epochs, order, and being read by Keras."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gdl import internals
from keras_gdl.arguments import check_integer
from keras_gdl.data.distributed import DistributedBatches, refuse_cutting
from keras_gdl.data.loss_weight import LossWeight

Batch = tuple[Any, ...]


class Batches(keras.utils.PyDataset):
    """Deals `count` numbered items into batches, which a subclass makes in `_batch`."""

    def __init__(
        self,
        count: int,
        batch_size: int,
        shuffle: bool,
        seed: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._count, self._shuffle = count, shuffle
        self._batch_size = check_integer("batch_size", batch_size)
        seed = np.random.randint(2**31) if seed is None else seed
        self._seed = check_integer("seed", seed, low=0)
        # The output whose rows a batch's first input counts, if there are several.
        self._leading_output: str | None = None
        self._loss_weight: LossWeight | None = None
        self._predicted_epoch: int | None = None
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Takes the order and the random draws of that epoch, as a resumed run must.

        Otherwise each pass takes the next epoch, from one call of `fit` to the next.

        Args:
            epoch: The number that a callback's `on_epoch_begin` gets.
        """
        order = np.arange(self._count)
        epoch = check_integer("epoch", epoch, low=0)
        if self._shuffle:
            np.random.default_rng([0, self._seed, epoch]).shuffle(order)
        self._epoch, self._order = epoch, order

    def distribute(self, strategy: tf.distribute.Strategy) -> Any:
        """These batches with whole graphs on each replica of a strategy.

        The result goes into `fit`, `evaluate` and `predict`, or yields the arguments of
        `strategy.run`. `batch_size` is that of all replicas together. Compile the model
        with `GlobalLoss`.

        Args:
            strategy: A `MirroredStrategy` or `MultiWorkerMirroredStrategy`. All workers
                must call this, on the same data with the same `seed`.
        """
        return DistributedBatches(self, strategy)

    @property
    def num_batches(self) -> int:
        """The same as `len(dataset)`."""
        # Keras asks this before it takes the batches that tell it their structure.
        if reader := internals.reader():
            refuse_cutting(reader.model)
            self._weigh_for(reader)
        return len(self)

    def __len__(self) -> int:
        return math.ceil(self._count / self._batch_size)

    def __iter__(self) -> Iterator[Batch]:
        self._predicted_epoch = None
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Batch:
        batch = self._batch(self._numbers(index), self._epoch)
        if self._loss_weight and internals.is_called_by_keras():
            return self._loss_weight.added_to(batch)
        return batch

    def on_epoch_begin(self) -> None:
        if reader := internals.reader():
            self._begin_pass(reader)

    def on_epoch_end(self) -> None:
        self.set_epoch(self._epoch + 1)

    def _batch(
        self, numbers: np.ndarray, epoch: int, share: slice = slice(None)
    ) -> Batch:
        """The batch of these items, or one replica's `share` of it.

        Keras weights a batch's logged loss by the length of its first input, so that
        must have a row for each label.
        """
        raise NotImplementedError

    def _numbers(self, index: int) -> np.ndarray:
        start = range(0, self._count, self._batch_size)[index]
        return self._order[start : start + self._batch_size]

    def _begin_pass(self, reader: internals.Reader) -> None:
        self._weigh_for(reader)
        if reader.method == "predict":
            self._predicted_epoch, self._order = self._epoch, np.arange(self._count)

    def _weigh_for(self, reader: internals.Reader) -> None:
        if reader.method != "predict":
            self._loss_weight = LossWeight.needed_by(
                reader, self._leading_output, self._some_batches, self._loss_weight
            )

    def _some_batches(self) -> Iterator[Batch]:
        """The same few in any epoch, and on all workers."""
        starts = range(0, self._count, self._batch_size)
        for start in starts[:: math.ceil(len(starts) / 8)]:
            end = min(start + self._batch_size, self._count)
            yield self._batch(np.arange(start, end), 0)


def keras_inputs(batch: Mapping[str, Any], prefix: str = "") -> OrderedDict[str, Any]:
    """A `keras.Input` for each array, named by its path."""
    return OrderedDict(
        (name, keras_inputs(a, f"{name}_"))
        if isinstance(a, Mapping)
        else (name, keras.Input(a.shape[1:], dtype=a.dtype.name, name=prefix + name))
        for name, a in batch.items()
    )


def led_by(key: Any, values: Mapping[Any, Any]) -> OrderedDict[Any, Any]:
    # Keras sorts a plain dict's keys, and overlooks `move_to_end`.
    return OrderedDict({key: values[key], **values})


def float_type() -> str:
    """Of a batch. It is never a half type, which would round positions."""
    return "float64" if keras.config.floatx() == "float64" else "float32"
