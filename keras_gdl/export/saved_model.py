"""Writes a model for TensorFlow Serving."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_gdl.export.one_graph import reached
from keras_gdl.export.signature import Signature
from keras_gdl.internals.layers import layers_of
from keras_gdl.ops import tracing


def export_saved_model(
    model: keras.Model,
    path: str | os.PathLike[str],
    sample: Any = None,
    one_graph: bool = False,
) -> None:
    """Writes a SavedModel of stock TensorFlow ops, which loads without this package.

    Its `serving_default` signature has the inputs and outputs of `export_onnx`. A
    failed export leaves `path` as it was.

    Args:
        model: A functional or subclassed model.
        path: The folder to write. It may hold an earlier SavedModel, but nothing else.
        sample: One batch of inputs, or a `GraphDataset`. A subclassed model needs it,
            unless it has been called on a dict.
        one_graph: Whether it serves one graph at a time, as in `export_onnx`.
    """
    path = Path(path)
    if path.exists() and any(path.iterdir()) and not (path / "saved_model.pb").exists():
        raise FileExistsError(f"{path} holds files that aren't a SavedModel.")
    serve, inputs = _pruned(Signature(model, sample, one_graph))
    archive = keras.export.ExportArchive()
    # Only layers without parts: Keras would trace a subclassed model again, on float
    # indices. The archive finds the variables by itself, but not the lookup tables.
    for layer in layers_of(model)[1:]:
        if len(layers_of(layer)) == 1:
            archive.track(layer)
    archive.add_endpoint("serve", serve, input_signature=inputs)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        # A gradient that the model takes is ordinary ops by now. TensorFlow would also
        # keep the rules for further ones, and fails on some, such as SiLU's.
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        archive.write_out(os.fspath(Path(folder, "new")), options, verbose=False)
        path.mkdir(exist_ok=True)
        for entry in Path(folder, "new").iterdir():
            if (path / entry.name).exists():
                (path / entry.name).rename(Path(folder, entry.name))
            entry.rename(path / entry.name)


def _pruned(signature: Signature) -> tuple[Callable[..., Any], list[tf.TensorSpec]]:
    """The model as a function of the inputs that reach an output, and their specs."""
    # A `tf.function` would also run the checks of results that nothing uses.
    with tracing.exporting(tracing.in_stock_ops):
        whole = tf.compat.v1.wrap_function(signature.call, signature.inputs)
    ops = reached(whole.outputs)
    # Captured variables follow the inputs.
    pairs = zip(signature.inputs, whole.inputs, strict=False)
    used = [(spec, tensor) for spec, tensor in pairs if tensor.op in ops]
    part = whole.prune([tensor for _, tensor in used], whole.structured_outputs)
    return lambda *tensors: part(*tensors), [spec for spec, _ in used]
