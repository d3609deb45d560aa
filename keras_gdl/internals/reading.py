"""Who reads a dataset, and how. Keras tells neither the dataset nor a callback."""

import dataclasses
import queue
from collections.abc import Callable
from types import FrameType
from typing import Any

import keras
import tensorflow as tf

from keras_gdl.internals.frames import frames_in
from keras_gdl.internals.layers import wrap_method

_TRAINER = "keras.src.backend.tensorflow.trainer"
_ITERATOR = "keras.src.trainers.epoch_iterator"
_METHODS = ("fit", "evaluate", "predict")


@dataclasses.dataclass(frozen=True)
class Reader:
    """One call of `fit`, `evaluate` or `predict`, and one of its sets of data."""

    model: keras.Model
    method: str  # `fit` reads its `validation_data` to "evaluate".
    arguments: dict[str, Any]  # The call's variables.
    # Keras's `EpochIterator`. It lives as long as these data are being read.
    iterator: Any
    # "start" while Keras sets out, "build" for its look at the shapes, or "epoch".
    stage: str

    @property
    def steps_per_epoch(self) -> int | None:
        return self.iterator.steps_per_epoch if self.method == "fit" else None

    @property
    def batches(self) -> int | None:
        """How many Keras has found, once it has counted them."""
        return getattr(self.iterator, "_num_batches", None)

    @property
    def arrays(self) -> list[Any]:
        """The model's inputs, if they are plain arrays, which Keras cuts and casts."""
        adapter = self.iterator.data_adapter
        if type(adapter).__name__ != "ArrayDataAdapter":
            return []
        inputs = keras.utils.unpack_x_y_sample_weight(adapter._inputs)[0]
        return keras.tree.flatten(inputs)

    def read_in_order(self) -> None:
        """Makes Keras take a `PyDataset`'s batches from the first on, in this epoch.

        Its own shuffling follows a count that a resumed run lacks. With
        `steps_per_epoch` it would go on with batches of the last epoch, as many as it
        happens to have fetched ahead.
        """
        adapter = self.iterator.data_adapter
        adapter.shuffle = False
        if enqueuer := getattr(adapter, "enqueuer", None):
            enqueuer.shuffle, enqueuer.ready_queue = False, queue.Queue()
        self.iterator._current_iterator = None

    def keep_batches(self, is_kept: Callable[..., tf.Tensor]) -> None:
        """Leaves out batches, which a `PyDataset` can't: it has told their number."""
        if adapter := getattr(self.iterator, "data_adapter", None):
            wrap_method(adapter, "get_tf_dataset", lambda _, get: get().filter(is_kept))

    def stop_tuning(self) -> None:
        """Does without `tf.data`'s tuner, which has nothing to tune here.

        On a busy machine its thread often misses that an epoch has ended, and holds up
        the next for as long as a minute.
        """
        if adapter := getattr(self.iterator, "data_adapter", None):
            wrap_method(adapter, "get_tf_dataset", _untuned)

    def skip_epochs(self, count: int) -> None:
        """Reads as `fit` would, without training, so that the data are where it was."""
        iterator = self.iterator
        for _ in range(count):
            with iterator.catch_stop_iteration():
                for _, _, batches in iterator:
                    for _ in range(iterator.steps_per_execution):
                        next(batches)


def reader() -> Reader | None:
    """The reader on whose behalf the caller runs, through any subclass or wrapper.

    Keras reaches a dataset only through its `EpochIterator`, or to build a model for a
    strategy. So a callback that takes a batch, and Keras's own threads, have no reader.
    """
    iterator, stage = None, "epoch"
    for frame in frames_in(_TRAINER, _ITERATOR):
        name = frame.f_code.co_name
        if name in _METHODS:
            own = frame.f_locals
            if stage == "build":
                iterator = own.get("epoch_iterator")
            return None if iterator is None else _reader_of(frame, iterator, stage)
        if name == "_maybe_symbolic_build":
            stage = "build"
        elif name in ("__init__", "reset"):
            iterator, stage = frame.f_locals["self"], "start"
        elif name in ("_enumerate_iterator", "catch_stop_iteration"):
            iterator = frame.f_locals["self"]
    return None


def running_call() -> Reader | None:
    """The innermost `fit`, `evaluate` or `predict`, for a callback or a layer."""
    for frame in frames_in(_TRAINER):
        name = frame.f_code.co_name
        if name in _METHODS:
            iterator = frame.f_locals.get("epoch_iterator")
            return None if iterator is None else _reader_of(frame, iterator, "epoch")
        if name.endswith("_on_batch"):
            break
    return None


def start_fit_at(model: keras.Model, epoch: int | None) -> None:
    """From `on_train_begin`, overrides `initial_epoch`, until None undoes that.

    Keras's own `BackupAndRestore` does the same, and callbacks have no other way.
    """
    model._initial_epoch = epoch


def _untuned(adapter: Any, get_dataset: Callable[[], Any]) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False
    return get_dataset().with_options(options)


def _reader_of(frame: FrameType, iterator: Any, stage: str) -> Reader:
    own = dict(frame.f_locals)
    is_validation = own.get("epoch_iterator", iterator) is not iterator
    method = "evaluate" if is_validation else frame.f_code.co_name
    return Reader(own["self"], method, own, iterator, stage)
