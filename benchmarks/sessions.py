"""Opens an exported file in onnxruntime, as the benchmarks run it."""

import os
from pathlib import Path
from typing import Any

from keras_gdl.runtime import library


def open_session(path: Path, with_library: bool = True) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its threads would spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if with_library:
        options.register_custom_ops_library(str(library.for_onnxruntime()))
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
