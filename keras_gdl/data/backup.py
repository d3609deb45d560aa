"""A backup of a training run that survives a kill, on one device or several workers."""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gdl import internals
from keras_gdl.data import workers
from keras_gdl.data.graph_writer import sync

_FILE = "backup.npz"


class Backup(keras.callbacks.Callback):
    """Lets a killed `fit` resume, and end with the weights of an unbroken run.

    After each epoch it replaces one file, atomically, with the model's and optimizer's
    variables and the epoch's number. A later `fit` starts from that file, and a
    finished one deletes it. Among several workers only the chief writes and reads it,
    and it sends the others what it has read.

    Args:
        folder: Where the backup lies.
        dataset: The dataset that `fit` trains on. It is set to each epoch's order and
            draws. Give it a `seed`, and give `fit` `shuffle=False`.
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
        if dataset is not None and not hasattr(dataset, "set_epoch"):
            raise TypeError(
                "`dataset` must be a GraphDataset or a SampledDataset. Received: "
                f"{type(dataset).__name__}."
            )
        if save_as is not None and Path(save_as).suffix != ".keras":
            raise ValueError(f"`save_as` must end in .keras. Received: {save_as}.")
        self._path, self._dataset = Path(folder, _FILE), dataset
        self._save_as = None if save_as is None else Path(save_as)

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.model.built:
            raise ValueError("Backup needs a built model. Call it on a batch first.")
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        has_it = self._is_chief() and self._path.exists()
        contents = self._path.read_bytes() if has_it else None
        contents = workers.from_chief(self.model.distribute_strategy, contents)
        epoch = None if contents is None else self._restore(contents)
        internals.start_fit_at(self.model, epoch)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # `fit` has read it. Were this run to fail, the next would start there too.
        internals.start_fit_at(self.model, None)
        if self._dataset is not None:
            self._dataset.set_epoch(epoch)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # Reading a variable may need all workers.
        values = [variable.numpy() for variable in self._variables()]
        if self._is_chief():
            _replace(self._path, lambda path: np.savez(path, *values, epoch=epoch + 1))

    def on_train_end(self, logs: Any = None) -> None:
        internals.start_fit_at(self.model, None)
        if self._save_as and self._is_chief():
            _replace(self._save_as, self.model.save)
        elif self._save_as:
            with tempfile.TemporaryDirectory() as folder:
                self.model.save(Path(folder, self._save_as.name))
        if self._is_chief():
            self._path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # It may hold other files.
                self._path.parent.rmdir()

    def _is_chief(self) -> bool:
        return workers.is_chief(self.model.distribute_strategy)

    def _variables(self) -> list[keras.Variable]:
        """With the state of random layers, but without that of metrics."""
        metrics = {id(variable) for variable in self.model.metrics_variables}
        own = [v for v in self.model.variables if id(v) not in metrics]
        return [*own, *self.model.optimizer.variables]

    def _restore(self, contents: bytes) -> int:
        try:
            with np.load(io.BytesIO(contents)) as saved:
                epoch = int(saved["epoch"])
                values = [saved[f"arr_{n}"] for n in range(len(saved) - 1)]
        except Exception as error:  # A damaged zip file raises many kinds.
            raise ValueError(
                f"{self._path} is damaged: {error}. Delete it to start anew."
            ) from error
        variables = self._variables()
        if [value.shape for value in values] != [tuple(v.shape) for v in variables]:
            raise ValueError(
                f"{self._path} is of another model or optimizer. Delete it to start "
                "anew, or choose another folder."
            )
        for variable, value in zip(variables, values, strict=True):
            # NumPy saves bfloat16 as plain bytes.
            variable.assign(
                value.view(variable.dtype) if value.dtype.kind == "V" else value
            )
        return epoch


def _replace(path: Path, write: Callable[[Path], None]) -> None:
    """Whole or not at all. The next write takes over what a killed one has left."""
    partial = path.with_name(f".partial-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        write(partial)
        with partial.open("ab") as file:
            sync(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
