"""What Keras's own callbacks remember from one epoch to the next."""

from typing import Any

import keras

_STATE = {
    keras.callbacks.EarlyStopping: (
        *("best", "best_epoch", "best_weights", "stopped_epoch", "wait"),
    ),
    keras.callbacks.ModelCheckpoint: (
        *("best", "_batches_seen_since_last_saving", "_last_batch_seen"),
    ),
    keras.callbacks.ReduceLROnPlateau: ("best", "cooldown_counter", "wait"),
    keras.callbacks.SwapEMAWeights: ("_ema_weights_in_model",),
}


def state_of(callback: keras.callbacks.Callback) -> dict[str, Any] | None:
    """Numbers, text and lists of arrays, or None for a callback of another kind."""
    if isinstance(callback, keras.callbacks.CSVLogger) and not callback.append:
        with open(callback.filename, newline="") as file:  # noqa: PTH123
            return {"rows": file.read()}
    for kind, names in _STATE.items():
        if isinstance(callback, kind):
            return {name: getattr(callback, name) for name in names}
    return None


def restore(callback: keras.callbacks.Callback, state: dict[str, Any]) -> None:
    """After the callback's `on_train_begin`, which starts it anew."""
    if isinstance(callback, keras.callbacks.CSVLogger):
        callback.csv_file.write(state["rows"])
        callback.csv_file.flush()
        callback.append_header = not state["rows"]
    else:
        vars(callback).update(state)
