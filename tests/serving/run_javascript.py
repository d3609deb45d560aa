"""Runs the flat files that `export_models` wrote in onnxruntime-node and -web.

Takes their folder, and one that holds the two packages' `node_modules`.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from examples.serve import inputs_of
from tests.serving.run_models import ROOT, cases_in, check_outputs


def node(program, packages, *arguments, given=None):
    # Node finds packages beside the program.
    command = ["node", shutil.copy(program, packages), *arguments]
    result = subprocess.run(command, input=given, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def check(outputs, case):
    expected = np.load(case.with_suffix(".expected.npz"))
    arrays = {
        name: np.array(x["values"], expected[name].dtype).reshape(x["shape"])
        for name, x in outputs.items()
    }
    check_outputs(arrays, case)


def feed_of(case):
    arrays = dict(np.load(case))
    return {
        name: {"type": x.dtype.name, "shape": x.shape, "values": x.ravel().tolist()}
        for name, x in (inputs_of(**arrays) if "faces" in arrays else arrays).items()
    }


def main(root, packages):
    program = Path(__file__).with_name("run_file.mjs")
    for folder in sorted(root.iterdir()):
        cases = cases_in(folder)
        feeds = json.dumps(list(map(feed_of, cases)))
        for name in ("onnxruntime-node", "onnxruntime-web"):
            results = node(program, packages, name, folder / "model.onnx", given=feeds)
            for outputs, case in zip(results, cases, strict=True):
                check(outputs, case)
            print(f"{folder.name} equals Keras in {name}")
    for case in cases_in(root / "mesh_u_net"):
        mesh = {name: array.tolist() for name, array in np.load(case).items()}
        case.with_suffix(".json").write_text(json.dumps(mesh))
        files = case.with_name("model.onnx"), case.with_suffix(".json")
        check(node(ROOT / "examples" / "serve.mjs", packages, *files), case)
    print("mesh_u_net equals Keras, served by the example for Node")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
