"""A weight that tells when it is loaded. Keras has a hook only for its own formats."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


class WatchedVariable(keras.Variable):
    """Calls `on_load(values)` when `set_weights`, a file or a checkpoint sets it."""

    def __init__(self, on_load: Callable[[tf.Tensor], None], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._on_load = on_load

    def assign(self, value: Any) -> Any:
        value = super().assign(value)
        # In a trace or on a replica, it is an optimizer that assigns.
        is_on_replica = (
            tf.distribute.has_strategy() and tf.distribute.get_replica_context()
        )
        if tf.executing_eagerly() and not is_on_replica:
            self._on_load(value)
        return value

    def _restore_from_tensors(self, restored_tensors: dict[str, tf.Tensor]) -> Any:
        [values] = restored_tensors.values()
        self._on_load(values)
        return super()._restore_from_tensors(restored_tensors)
