"""Writes a model as one checked ONNX file."""

import os
import tempfile
import threading
from pathlib import Path
from typing import Any

import keras

from keras_gdl.export.signature import Signature, computing_in_float32

# An export changes the layers' policies for a while, and models may share layers.
_LOCK = threading.Lock()


def export_onnx(
    model: keras.Model,
    path: str | os.PathLike[str],
    sample: Any = None,
    native: bool = False,
    one_graph: bool = False,
) -> None:
    """Writes one file of standard ONNX operators, for graphs of any size.

    Stock onnxruntime runs it, without TensorFlow or this package. Inputs keep their
    Keras names, indices are int64, and an input that reaches no output is left out.
    Outputs take their dict keys, else `output`, or `output_0`, `output_1` and so on. A
    model in a half type or under mixed precision computes in float32.

    The file passes ONNX's checker and loads in onnxruntime before it takes its place,
    so a failed export leaves `path` as it was.

    Args:
        model: A functional or subclassed model.
        path: The file to write.
        sample: One batch of inputs, or a dataset for its first. The file's
            outputs are then compared with the model's. A subclassed model needs it,
            unless it has been called on a dict.
        native: Whether to write the graph operations as ONNX functions. Stock
            onnxruntime runs such a file too. With the library from `python -m keras_gdl
            build --onnxruntime`, it runs the kernels that training uses. `sample` is
            then compared both with and without the library.
        one_graph: Whether the file serves one graph at a time. It then takes no
            `graph_ids` or `graph_sizes`, but makes them from the number of nodes.

    Raises:
        ValueError: If a layer has no ONNX form, if the model takes a gradient through
            a graph layer, or if the outputs differ.
    """
    # These take a second to import.
    from keras_gdl.export import onnx_model, verification

    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Can't write {path}: its folder doesn't exist.")
    with _LOCK, tempfile.TemporaryDirectory("", ".partial-", path.parent) as folder:
        signature, draft = (
            Signature(model, sample, one_graph),
            Path(folder, "model.onnx"),
        )
        with computing_in_float32(model):
            draft.write_bytes(onnx_model.build(signature, native).SerializeToString())
            verification.check_file(draft, signature, native)
        draft.replace(path)
