"""Runs an exported model on meshes, with NumPy and onnxruntime alone.

Each mesh is an .npz file of `vertices [V, 3]` and `faces [F, corners]`. Its other
arrays, such as `nodes`, go to the model's inputs of the same names. The outputs are
saved beside it: those of `bunny.npz` in `bunny.outputs.npz`.
"""

import argparse
import os
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

Arrays = dict[str, np.ndarray]


def open_session(
    path: Path, library: Path | None = None
) -> onnxruntime.InferenceSession:
    """With the library, on the CPU. Else on a GPU, or onnxruntime logs why it can't."""
    options = onnxruntime.SessionOptions()
    providers: list[str | tuple[str, dict[str, int]]] = ["CPUExecutionProvider"]
    if library:
        options.register_custom_ops_library(str(library.resolve()))
    elif "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # Finds the CUDA libraries that pip installed.
        # TF32, the default, would round the factors of matrix products to 11 bits.
        providers.insert(0, ("CUDAExecutionProvider", {"use_tf32": 0}))
    return onnxruntime.InferenceSession(path, options, providers)


def inputs_of(vertices: np.ndarray, faces: np.ndarray, **others: np.ndarray) -> Arrays:
    """What `Graph.from_mesh` and `GraphDataset` make of one mesh."""
    sides = np.stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()], axis=1)
    sides = sides[sides[:, 0] != sides[:, 1]]
    arrays = {
        "positions": vertices,
        "edges": np.unique(np.concatenate([sides, sides[:, ::-1]]), axis=0)[:, ::-1],
        "nodes": np.ones((len(vertices), 1)),
        "graph_ids": np.zeros(len(vertices), int),
        "graph_sizes": np.array([len(vertices)]),
        **others,
    }
    types = {"f": np.float32, "i": np.int64, "u": np.int64}
    return {k: x.astype(types.get(x.dtype.kind, x.dtype)) for k, x in arrays.items()}


def predict(session: onnxruntime.InferenceSession, arrays: Arrays) -> Arrays:
    names = [value.name for value in session.get_inputs()]
    if missing := [name for name in names if name not in arrays]:
        raise ValueError(f"The model also needs the arrays {missing}.")
    outputs = [value.name for value in session.get_outputs()]
    results = session.run(outputs, {name: arrays[name] for name in names})
    return dict(zip(outputs, results, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a file that `export_onnx` wrote")
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument(
        "--library", type=Path, help="from `python -m keras_gdl build --onnxruntime`"
    )
    arguments = parser.parse_args()

    # Loading takes far longer than a run, so one session serves all the meshes.
    session = open_session(arguments.model, arguments.library)
    print(f"Running on {session.get_providers()[0]}")
    for path in arguments.meshes:
        with np.load(path) as mesh:
            arrays = inputs_of(**mesh)
        start = time.perf_counter()
        outputs = predict(session, arrays)
        milliseconds = (time.perf_counter() - start) * 1e3
        np.savez(path.with_suffix(".outputs.npz"), allow_pickle=False, **outputs)
        shapes = ", ".join(f"{name} {x.shape}" for name, x in outputs.items())
        print(f"{path}: {shapes} in {milliseconds:.1f} ms")


if __name__ == "__main__":
    main()
