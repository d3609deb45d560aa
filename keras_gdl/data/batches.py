"""What the datasets share: epochs, order, and being read by Keras."""

import math
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_integer
from keras_gdl.data import steps
from keras_gdl.data.distributed import DistributedBatches
from keras_gdl.internals import reading

Batch = tuple[Any, ...]


class Pass(NamedTuple):
    """All that a dataset's batches depend on, beside its seed and its epoch."""

    method: str | None = None  # Keras's, or None for a loop of the user's own.
    steps: int | None = None  # `fit`'s `steps_per_epoch`.
    shuffles_batches: bool = False  # For `fit`'s `shuffle`.
    plan: Any = None  # What `_plan_for` has found.


# For each of Keras's iterators, what each dataset's `_plan_for` has found.
_PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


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
        self._length = math.ceil(count / self._batch_size)
        self._has_own_seed = seed is not None
        seed = np.random.randint(2**31) if seed is None else seed
        self._seed = check_integer("seed", seed, low=0)
        self._begin(Pass())
        self._predicted_epoch: int | None = None
        self._orders: dict[tuple[int, ...], np.ndarray] = {}
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Takes the order and the random draws of that epoch.

        A new dataset is at epoch 0. Each pass that Keras makes takes the next, from one
        call of `fit` to the next.

        Args:
            epoch: The number that a callback's `on_epoch_begin` gets.
        """
        self._epoch = check_integer("epoch", epoch, low=0)

    def distribute(self, strategy: tf.distribute.Strategy) -> Any:
        """These batches with whole graphs on each replica of a strategy.

        The result goes into `fit`, `evaluate` and `predict`, or yields the arguments of
        `strategy.run`. `batch_size` is that of all replicas together.

        Args:
            strategy: A `MirroredStrategy` or `MultiWorkerMirroredStrategy`. All workers
                must call this, on the same data with the same `seed`.
        """
        return DistributedBatches(self, strategy)

    def __len__(self) -> int:
        self._notice_reader()
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        self._predicted_epoch = None
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Batch:
        self._notice_reader()
        return self._batch(self._numbers(index), self._epoch)

    def on_epoch_begin(self) -> None:
        self._notice_reader()

    def on_epoch_end(self) -> None:
        reader = self._notice_reader()
        # Keras also calls this before its first batch.
        if reader is None or reader.stage == "epoch":
            self._epoch += 1
            if self._pass.method != "fit":
                self._begin(Pass())

    def _batch(
        self, numbers: np.ndarray, epoch: int, share: slice = slice(None)
    ) -> Batch:
        """The batch of these items, or one replica's `share` of it."""
        raise NotImplementedError

    def _plan_for(self, model: keras.Model, method: str) -> Any:
        """Checks that the model fits these data, and finds what its batches need."""
        raise NotImplementedError

    def _some_arrays(self) -> Any:
        """Enough of the data, before any random draw, to tell them from others."""
        raise NotImplementedError

    def _some_draws(self) -> Any:
        """As `Examples.some_draws`, for a dataset that has a `transform`."""

    def _notice_reader(self) -> reading.Reader | None:
        """Every way into a dataset comes here. Keras takes at least one of them in the
        caller's thread before a pass, whatever a subclass or a wrapper leaves out."""
        reader = reading.reader()
        if reader is not None:
            steps.refuse_cutting(reader.model)
            reader.stop_tuning()
            if reader.method == "fit":
                reader.keep_batches(steps.has_rows)
            # A wrapper of another length numbers the batches in its own way.
            is_ours = reader.method == "fit" and reader.batches == self._length
            is_ours = is_ours and isinstance(
                reader.arguments["x"], keras.utils.PyDataset
            )
            if is_ours:
                reader.read_in_order()
            self._begin(self._pass_for(reader, is_ours))
        elif self._thread == _this_thread() and reading.running_call() is None:
            self._begin(Pass())  # A wrapper hasn't told that the pass has ended.
        return reader

    def _pass_for(self, reader: reading.Reader, sets_order: bool) -> Pass:
        plans = _PLANS.setdefault(reader.iterator, {})
        if self not in plans:
            if reader.method != "predict":
                steps.prepare(reader.model)
            plans[self] = self._plan_for(reader.model, reader.method)
        if not sets_order:
            return Pass(reader.method, plan=plans[self])
        shuffles = bool(reader.arguments["shuffle"]) and not self._shuffle
        return Pass(reader.method, reader.steps_per_epoch, shuffles, plans[self])

    def _begin(self, current: Pass) -> None:
        self._pass, self._thread = current, current.method and _this_thread()
        if current.method == "predict":
            self._predicted_epoch = self._epoch

    def _numbers(self, index: int) -> np.ndarray:
        """With `steps_per_epoch`, each epoch goes on where the last one stopped."""
        current, index = self._pass, range(self._length)[index]
        taken = self._epoch * min(current.steps or self._length, self._length)
        lap, index = taken // self._length, (taken + index) % self._length
        if current.shuffles_batches:
            index = self._permutation(3, lap, self._length)[index]
        is_shuffled = self._shuffle and current.method != "predict"
        return self._items(index, lap if is_shuffled else None)

    def _items(self, index: int, lap: int | None) -> np.ndarray:
        """Those of a batch, in that lap's order or else in the given one."""
        start = index * self._batch_size
        end = min(start + self._batch_size, self._count)
        if lap is not None:
            return self._permutation(0, lap, self._count)[start:end]
        return np.arange(start, end)

    def _permutation(self, stream: int, lap: int, count: int) -> np.ndarray:
        key = stream, self._seed, lap
        if (order := self._orders.get(key)) is None:
            order = np.random.default_rng(key).permutation(count)
            self._orders = {key: order}
        return order


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def keras_inputs(batch: Mapping[str, Any], prefix: str = "") -> OrderedDict[str, Any]:
    """A `keras.Input` for each array, named by its path."""
    return OrderedDict(
        (name, keras_inputs(a, f"{name}_"))
        if isinstance(a, Mapping)
        else (name, keras.Input(a.shape[1:], dtype=a.dtype.name, name=prefix + name))
        for name, a in batch.items()
    )


def with_first(key: Any, values: Mapping[Any, Any]) -> OrderedDict[Any, Any]:
    """Keras weights a model's own loss by the length of a batch's first input."""
    # It sorts a plain dict's keys, and overlooks `move_to_end`.
    return OrderedDict({key: values[key], **values})


def float_type() -> str:
    """Of a batch. It is never a half type, which would round positions."""
    return "float64" if keras.config.floatx() == "float64" else "float32"
