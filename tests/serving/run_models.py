"""The server's half of `.ci/serving`: runs the files that `export_models` wrote."""

import contextlib
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]


def check_environment():
    """It holds onnxruntime-gpu, NumPy and what they require."""
    required = importlib.metadata.requires("onnxruntime-gpu")
    allowed = {re.match(r"[\w-]+", line)[0] for line in required if "extra" not in line}
    installed = {package.name for package in importlib.metadata.distributions()}
    assert installed == allowed | {"onnxruntime-gpu", "numpy"}, installed


def cases_in(folder):
    """The files of inputs."""
    cases = sorted(path for path in folder.glob("*.npz") if len(path.suffixes) == 1)
    assert cases, folder
    return cases


def check_outputs(actual, case):
    expected = np.load(case.with_suffix(".expected.npz"))
    assert sorted(actual) == sorted(expected), case
    for name, values in expected.items():
        np.testing.assert_allclose(
            actual[name], values, 1e-4, 1e-4, strict=True, err_msg=f"{case}: {name}"
        )


def check_file(path, library=None):
    options = onnxruntime.SessionOptions()
    if library:
        options.register_custom_ops_library(str(library))
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [value.name for value in session.get_outputs()]
    for case in cases_in(path.parent):
        arrays = np.load(case)
        feed = {value.name: arrays[value.name] for value in session.get_inputs()}
        check_outputs(dict(zip(names, session.run(names, feed), strict=True)), case)


def check_manual(folder):
    page = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
    lines = re.search(r"(?s)\n## Serving\n.*?```python\n(.*?)```", page)[1]
    namespace = {}
    with contextlib.chdir(folder):
        exec(lines, namespace)
    for case in cases_in(folder):
        [output] = namespace["predict"](**np.load(case))
        check_outputs({"output": output}, case)


def check_example(path, *options):
    cases = cases_in(path.parent)
    command = [sys.executable, ROOT / "examples" / "serve.py", *options, path]
    result = subprocess.run([*command, *cases], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for case in cases:
        check_outputs(np.load(case.with_suffix(".outputs.npz")), case)


def main(root, library):
    check_environment()
    meshes = root / "mesh_u_net"
    for folder in sorted(set(root.iterdir()) - {meshes}):
        check_file(folder / "model.onnx")
        check_file(folder / "native.onnx")
        check_file(folder / "native.onnx", library)
        print(f"{folder.name} equals Keras: flat, as functions, and with the library")
    check_manual(meshes)
    print(f"{meshes.name} equals Keras, fed by the lines of the manual")
    check_example(meshes / "model.onnx")
    check_example(meshes / "native.onnx", "--library", library)
    print(f"{meshes.name} equals Keras, served by the example")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
