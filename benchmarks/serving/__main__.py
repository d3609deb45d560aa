"""Exported files in onnxruntime, beside TensorFlow.

python -m benchmarks.serving [CASE ...] [--write]
"""

import argparse
import functools
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["KERAS_GDL_KERNELS"] = "native"

import numpy as np
import onnxruntime
import tensorflow as tf

import keras_gdl as gdl
from benchmarks import ROOT, measure
from benchmarks.serving.models import CASES, Case, build
from keras_gdl.runtime import library

PAGE = ROOT / "docs" / "serving-performance.md"

TIMES = ["TensorFlow", "library", "functions", "flat"]
RATIOS = [("library", "TensorFlow"), ("functions", "library"), ("functions", "flat")]


def serve(path: Path, feed: Any, kernels: Path | None = None) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    # Its threads would spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if kernels:
        options.register_custom_ops_library(str(kernels))
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {x.name: np.ascontiguousarray(feed[x.name]) for x in session.get_inputs()}
    return lambda: session.run(None, feed)[0]


def run(name: str, case: Case, folder: Path) -> tuple[list[Any], list[Any]]:
    """The rows of both tables."""
    print(f"{name}...", file=sys.stderr)
    model, feed = case
    tensors = {key: tf.constant(x) for key, x in feed.items()}
    field: dict[str, Callable[[], Any]] = {
        "TensorFlow": functools.partial(tf.function(model, autograph=False), tensors),
        "library": serve(folder / f"{name}.onnx", feed, library.for_onnxruntime()),
        "functions": serve(folder / f"{name}.onnx", feed),
        "flat": serve(folder / f"{name}.flat.onnx", feed),
    }
    # A session's first run fills its arena. Later ones would show no peak.
    peaks = [measure.peak_megabytes(field[key]) for key in ("library", "flat")]
    expected = np.asarray(field["TensorFlow"]())
    margin = 1e-4 * np.abs(expected).max()
    for key in TIMES[1:]:
        np.testing.assert_allclose(field[key](), expected, 0, margin, err_msg=key)
    times = measure.timings(field, rounds=4, turn=0.25)
    return (
        [name, *(times[key] for key in TIMES), *(f"{peak:,.0f}" for peak in peaks)],
        [name, *(f"{times[a].seconds / times[b].seconds:.2f}" for a, b in RATIOS)],
    )


def report(rows: list[tuple[list[Any], list[Any]]]) -> str:
    times, ratios = map(list, zip(*rows, strict=True))
    parts = [
        f"Measured on {measure.machine()}, with onnxruntime {onnxruntime.__version__} "
        f"and TensorFlow {tf.__version__}.",
        "**A forward pass in milliseconds, and its peak memory**",
        measure.table(["", *TIMES, "library, MB", "flat, MB"], times),
        "**Ratios of those times**",
        measure.table(["", *map(" / ".join, RATIOS)], ratios),
    ]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {'; '.join(CASES)}")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {sorted(unknown)}")
    names = arguments.cases or list(CASES)
    tf.get_logger().setLevel("ERROR")  # It mistakes the cases for retracing.
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        cases = {name: build(name) for name in names}
        for name, (model, _) in cases.items():
            gdl.export_onnx(model, folder / f"{name}.flat.onnx")
            gdl.export_onnx(model, folder / f"{name}.onnx", native=True)
        print(text := report([run(name, cases[name], folder) for name in names]))
    if arguments.write:
        between = r"(?s)(?<=<!-- begin tables -->\n).*(?=\n<!-- end tables -->)"
        PAGE.write_text(re.sub(between, text, PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
