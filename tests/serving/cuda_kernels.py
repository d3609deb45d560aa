"""Has onnxruntime's CUDA provider run our kernels, emulated, over `cuda_stand_ins`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose

from tests.custom_ops.emulator import counted, counts_in
from tests.serving.cuda_placement import CPU, CUDA, quiet_options

SEARCHES = {"NearestEdges", "NearestSources", "FarthestPointClusters"}


def open_session(path, library, provider):
    options = quiet_options()
    options.log_severity_level = 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(path, options, [provider], enable_fallback=0)


def runner(path, library, provider, **changes):
    session = open_session(path, library, provider)
    feed = {**np.load(path.with_suffix(".npz")), **changes}
    return lambda: session.run(
        None, {i.name: feed[i.name] for i in session.get_inputs()}
    )


def message_of(action):
    try:
        action()
    except Exception as error:
        return str(error)
    return "no error"


def check_results(path, emulated, for_cpu):
    counts, expected = counts_in(emulated), runner(path, for_cpu, CPU)()
    for use_tf32, tolerance in ((0, 1e-5), (1, 2e-3)):
        run = runner(path, emulated, (CUDA, {"use_tf32": use_tf32}))
        assert_allclose(run(), expected, atol=tolerance * np.abs(expected).max())
        assert counted(counts, "waits", run) == 1
        assert (counted(counts, "multiply_adds", run) > 0) == use_tf32
    assert counted(counts, "launches", runner(path, emulated, CPU)) == 0


def check_feeds(path, emulated, for_cpu):
    edges = np.load(path.with_suffix(".npz"))["edges"]
    for changes in (
        {"edges": edges[:0], "pseudo": np.zeros((0, 2), "float32")},
        {"num_sources": np.array(99)},
        {"num_sources": np.array(2**30)},
    ):
        results = [
            runner(path, *way, **changes)()
            for way in [(emulated, CUDA), (for_cpu, CPU)]
        ]
        assert_allclose(*results, atol=1e-2)
    for changes, words in (
        ({"edges": edges + 30}, "Edge 0 has source"),
        ({"num_targets": np.array(-1)}, "must be between 0 and"),
        ({"kernel": np.zeros((11, 3, 5), "float32")}, "`kernel` must have shape"),
    ):
        message = message_of(runner(path, emulated, CUDA, **changes))
        assert words in message, message


def check_placement(path, emulated, for_cpu):
    """Returns whether the file has a convolution."""
    parts = open_session(path, emulated, CUDA).get_provider_graph_assignment_info()
    ours = {
        (node.op_type.split("_")[0], part.ep_name)
        for part in parts
        for node in part.get_nodes()
        if node.domain == "keras_gdl"
    }
    convolution = {("SplinePlan", CUDA), ("SplineConv", CUDA)}
    assert ours <= convolution | {(name, CPU) for name in SEARCHES}, (path, ours)
    if convolution <= ours:
        refusal = message_of(lambda: open_session(path, for_cpu, CUDA))
        assert "would move the convolutions of a CUDA session" in refusal
    return convolution <= ours


def main(cases, models, for_cpu):
    emulated = cases / "emulated.so"
    for path in sorted(cases.glob("*.onnx")):
        check_results(path, emulated, for_cpu)
    check_feeds(cases / "0.onnx", emulated, for_cpu)
    print("The CUDA provider runs the emulated kernels, which equal the CPU's")
    check_self_check(cases)
    files = sorted(models.glob("*/native.onnx"))
    found = [path for path in files if check_placement(path, emulated, for_cpu)]
    assert models / "mesh_u_net" / "native.onnx" in found
    print(
        f"It takes the convolutions of {len(found)} files, or the CPU's library refuses"
    )


def check_self_check(cases):
    """In processes of their own, as each checks only once."""
    code = (
        "from tests.serving.cuda_kernels import *; "
        "runner(Path(sys.argv[1]), sys.argv[2], CUDA)()"
    )
    for fault, status, words in (
        ("products", 0, "runs without tensor cores"),
        ("launches", 1, "failed their self-check on GPU 0"),
    ):
        result = subprocess.run(
            [sys.executable, "-c", code, cases / "0.onnx", cases / "emulated.so"],
            env={**os.environ, "EMULATION_FAULT": fault},
            capture_output=True,
            text=True,
        )
        assert result.returncode == status and words in result.stderr, result.stderr


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
