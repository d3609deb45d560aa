"""A backup of a training run that survives a kill, on one device or several workers."""

import contextlib
import os
import tempfile
import weakref
import zlib
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gdl.data import backup_file, run_identity, workers
from keras_gdl.data.backup_file import Contents
from keras_gdl.data.batches import Batches
from keras_gdl.data.distributed import DistributedBatches
from keras_gdl.internals import callbacks, reading

# Of each optimizer's unfinished run. By the time that the same objects resume it, a
# callback may have changed their learning rate.
_FIRST_OPTIMIZERS: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


class Backup(keras.callbacks.Callback):
    """Lets a killed `fit` resume, and end with the weights of an unbroken run.

    After each epoch it replaces one file, atomically, with the model's and optimizer's
    variables, the place in the data, and the state of Keras's own callbacks. A later
    `fit` of the same run starts from that file, and a finished one deletes it. Another
    run gets an error, and leaves the file alone. Among several workers only the chief
    writes and reads it, and it sends the others what it has read.

    Args:
        folder: Where the backup lies.
        dataset: Needed only if `fit` gets a wrapper of your own around one of our
            datasets. That dataset is then set to each epoch's order and draws.
        save_as: A `.keras` file for the trained model, which the chief writes whole
            before the backup is deleted.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        dataset: Any = None,
        save_as: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        if dataset is not None and _ours(dataset) is None:
            raise TypeError(
                "`dataset` must be a GraphDataset or a SampledDataset. Received: "
                f"{type(dataset).__name__}."
            )
        if save_as is not None and Path(save_as).suffix != ".keras":
            raise ValueError(f"`save_as` must end in .keras. Received: {save_as}.")
        self._path, self._dataset = Path(folder, backup_file.FILE), _ours(dataset)
        self._save_as = None if save_as is None else Path(save_as)
        # The other callbacks start anew, and change the weights, in any order. So part
        # of the work is done after all of them.
        self._last = keras.callbacks.LambdaCallback(
            on_train_begin=lambda logs: self._restore_callbacks(),
            on_epoch_end=lambda epoch, logs: self._save(epoch + 1),
            on_train_end=lambda logs: self._finish(),
        )

    def on_train_begin(self, logs: Any = None) -> None:
        call = reading.running_call()
        if call is None or call.method != "fit":
            raise ValueError(
                "Backup works among the `callbacks` of Keras's `fit` alone."
            )
        if not self.model.built:
            raise ValueError("Backup needs a built model. Call it on a batch first.")
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        given = call.arguments
        self._callbacks = given["callbacks"].callbacks
        if self._last not in self._callbacks:
            self._callbacks.append(self._last)
        train = _ours(given["x"])
        self._wrapped = None if train is self._dataset else self._dataset
        found = train, self._wrapped, _ours(given["validation_data"])
        self._datasets = dict(zip(("x", "wrapped", "validation"), found, strict=True))
        data = next((x for x in found[:2] if x is not None), given["x"])
        self._identity = run_identity.identity_of(
            self.model, data, given, self._callbacks
        )
        part = "optimizer or learning rate"
        first = _FIRST_OPTIMIZERS.get(self.model.optimizer, self._identity[part])
        self._identity[part] = first
        self._checksum: list[int] = []

        has_it = self._is_chief() and self._path.exists()
        saved = self._path.read_bytes() if has_it else None
        saved = workers.from_chief(self.model.distribute_strategy, saved)
        self._callback_states: dict[str, Any] = {}
        epoch = None
        if saved is not None:
            epoch = self._restore(backup_file.decode(saved, self._path), call)
        _FIRST_OPTIMIZERS[self.model.optimizer] = first
        reading.start_fit_at(self.model, epoch)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # `fit` has read it. Were this run to fail, the next would start there too.
        reading.start_fit_at(self.model, None)
        if self._wrapped is not None:
            self._wrapped.set_epoch(epoch)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # A later callback may be slow, or fail. The epoch is safe by then, unless one
        # of them has a state to keep.
        later = self._callbacks[self._callbacks.index(self) :]
        if all(callbacks.state_of(callback) is None for callback in later):
            self._save(epoch + 1)

    def _save(self, epoch: int) -> None:
        datasets = {
            role: (dataset._seed, dataset._epoch)
            for role, dataset in self._datasets.items()
            if dataset is not None
        }
        state = {
            "identity": self._identity,
            "datasets": datasets,
            "callbacks": {
                k: callbacks.state_of(c) for k, c in self._stateful().items()
            },
            "has_stopped": bool(self.model.stop_training),
        }
        # Reading a variable may need all workers.
        values = [variable.numpy() for variable in self._variables()]
        arrays = backup_file.encode(Contents(epoch, values, state))
        checksum = [zlib.crc32(array.tobytes()) for array in arrays.values()]
        if self._is_chief() and checksum != self._checksum:
            self._check_file()
            backup_file.replace(self._path, lambda path: np.savez(path, **arrays))
        self._checksum = checksum

    def _finish(self) -> None:
        reading.start_fit_at(self.model, None)
        _FIRST_OPTIMIZERS.pop(self.model.optimizer, None)
        if self._save_as and self._is_chief():
            backup_file.replace(self._save_as, self.model.save)
        elif self._save_as:
            with tempfile.TemporaryDirectory() as folder:
                self.model.save(Path(folder, self._save_as.name))
        if self._is_chief():
            # Neither another run's backup, nor other files, are deleted.
            with contextlib.suppress(OSError, ValueError):
                self._check_file()
                self._path.unlink(missing_ok=True)
                self._path.parent.rmdir()

    def _restore(self, saved: Contents, call: reading.Reader) -> int:
        """Returns the epoch to start at."""
        self._check_identity(saved)
        variables, epochs = self._variables(), call.arguments["epochs"]
        if [value.shape for value in saved.values] != [
            tuple(v.shape) for v in variables
        ]:
            raise self._of_another("model or optimizer")
        if saved.epoch > epochs:
            raise ValueError(
                f"{self._path} is of a run that has done {saved.epoch} epochs. "
                f"Received: epochs={epochs}. Ask for more, or choose another folder."
            )
        for variable, value in zip(variables, saved.values, strict=True):
            variable.assign(backup_file.as_type(value, variable.dtype))
        # Version 1 kept its dataset at the epoch's number.
        for role, dataset in self._datasets.items():
            if dataset is not None:
                places = saved.state.get("datasets", {})
                dataset._seed, epoch = places.get(role, (dataset._seed, saved.epoch))
                dataset.set_epoch(epoch)
        if self._datasets["x"] is None:
            call.skip_epochs(saved.epoch - call.arguments["initial_epoch"])
        self._callback_states = saved.state.get("callbacks", {})
        return epochs if saved.state.get("has_stopped") else saved.epoch

    def _restore_callbacks(self) -> None:
        for key, callback in self._stateful().items():
            if key in self._callback_states:
                callbacks.restore(callback, self._callback_states[key])

    def _check_file(self) -> None:
        """Another run may have begun to use the folder."""
        if self._path.exists():
            self._check_identity(backup_file.decode(self._path, self._path, True))

    def _check_identity(self, saved: Contents) -> None:
        theirs = saved.state.get("identity", {})
        if part := run_identity.difference(self._identity, theirs):
            raise self._of_another(part)

    def _of_another(self, part: str) -> ValueError:
        return ValueError(
            f"{self._path} is of another {part}. Choose another folder for this run, "
            "or delete the file to start anew."
        )

    def _is_chief(self) -> bool:
        return workers.is_chief(self.model.distribute_strategy)

    def _variables(self) -> list[keras.Variable]:
        """With the state of random layers, but without that of metrics."""
        metrics = {id(variable) for variable in self.model.metrics_variables}
        own = [v for v in self.model.variables if id(v) not in metrics]
        return [*own, *self.model.optimizer.variables]

    def _stateful(self) -> dict[str, keras.callbacks.Callback]:
        """The callbacks that have a state, by keys that don't depend on the others."""
        found: dict[str, keras.callbacks.Callback] = {}
        for callback in self._callbacks:
            if callbacks.state_of(callback) is not None:
                key = f"{type(callback).__name__} {getattr(callback, 'monitor', '')}"
                while key in found:
                    key += "'"
                found[key] = callback
        return found


def _ours(data: Any) -> Batches | None:
    data = data.dataset if isinstance(data, DistributedBatches) else data
    return data if isinstance(data, Batches) else None
