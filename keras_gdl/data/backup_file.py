"""A backup's one file. docs/resuming.md has the format, which must last."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_gdl.data.graph_writer import sync

FILE, VERSION = "backup.npz", 2


class Contents(NamedTuple):
    epoch: int  # The next one.
    values: list[np.ndarray]  # The model's variables, and then the optimizer's.
    state: dict[str, Any]  # Plain data and arrays. Version 1 has none.


def encode(contents: Contents) -> dict[str, Any]:
    arrays = {f"arr_{n}": value for n, value in enumerate(contents.values)}

    def set_aside(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return float(value)
        arrays[name := f"state_{len(arrays)}"] = value
        return {"array": name, "dtype": value.dtype.name}

    text = json.dumps({"version": VERSION, **contents.state}, default=set_aside)
    return {**arrays, "epoch": np.array(contents.epoch), "state": np.array(text)}


def decode(source: Path | bytes, path: Path, state_only: bool = False) -> Contents:
    """`path` is for errors."""
    try:
        with np.load(
            io.BytesIO(source) if isinstance(source, bytes) else source
        ) as saved:

            def with_array(entry: dict[str, Any]) -> Any:
                if entry.keys() != {"array", "dtype"} or state_only:
                    return entry
                return as_type(saved[entry["array"]], entry["dtype"])

            text = str(saved["state"]) if "state" in saved else "{}"
            state = json.loads(text, object_hook=with_array)
            count = 0 if state_only else sum(n.startswith("arr_") for n in saved)
            values = [saved[f"arr_{n}"] for n in range(count)]
            contents = Contents(int(saved["epoch"]), values, state)
    except Exception as error:  # A damaged zip file raises many kinds.
        raise ValueError(
            f"{path} is damaged: {error}. Delete it to start anew."
        ) from error
    if state.get("version", 1) > VERSION:
        raise ValueError(
            f"{path} has format version {state['version']}, but this release reads "
            f"version {VERSION}. Upgrade keras-gdl."
        )
    return contents


def as_type(value: np.ndarray, dtype: str) -> np.ndarray:
    """NumPy saves bfloat16 as plain bytes."""
    return value.view(dtype) if value.dtype.kind == "V" else value


def replace(path: Path, write: Callable[[Path], None]) -> None:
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
