"""What several test files need."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
from scipy.spatial import ConvexHull

import keras_gdl as gdl

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "fixtures"


@functools.cache
def two_replicas():
    """One for all tests: a second strategy would use the first's collectives' keys."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def reference_cases(name):
    cases = {}
    with np.load(FIXTURES / "reference" / f"{name}.npz") as arrays:
        for key, array in arrays.items():
            case, _, field = key.rpartition("/")
            cases.setdefault(case, {})[field] = array
    return cases


def ramp_layer(aggregation="sum", **kwargs):
    """One channel and one axis, with the kernel g(u) = 10 + 20 u."""
    options = {"use_root": False, "use_bias": False, **kwargs}
    layer = gdl.layers.SplineConv(1, 3, aggregation=aggregation, **options)
    layer.build((None, 1), (None, 1))
    layer.kernel.assign(np.array([10.0, 20.0, 30.0]).reshape(3, 1, 1))
    return layer


def ramp_model(**kwargs):
    inputs = {
        "nodes": keras.Input((1,), name="nodes"),
        "edges": keras.Input((2,), dtype="int32", name="edges"),
        "pseudo": keras.Input((1,), name="pseudo"),
    }
    return keras.Model(inputs, ramp_layer(**kwargs)(**inputs))


def ramp_feed(nodes=(1, 2), edges=((0, 1),), u=0.25):
    edges = np.array(edges, np.int64).reshape(-1, 2)
    return {
        "nodes": np.array(nodes, np.float32).reshape(-1, 1),
        "edges": edges,
        "pseudo": np.full((len(edges), 1), u, np.float32),
    }


def random_graph(rng, num_nodes, num_edges, channels=3, dimensions=3, **fields):
    return gdl.Graph(
        rng.integers(max(num_nodes, 1), size=(num_edges, 2)),
        rng.normal(size=(num_nodes, channels)).astype("float32"),
        rng.normal(size=(num_nodes, dimensions)).astype("float32"),
        **fields,
    )


def random_mesh(rng, num_nodes):
    points = rng.normal(size=(num_nodes, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return gdl.Graph.from_mesh(points.astype("float32"), ConvexHull(points).simplices)


def batch_of(*graphs):
    return gdl.GraphDataset(graphs, batch_size=len(graphs))[0][0]


class OnnxModel:
    def __init__(self, path, threads=2, kernels=None):
        options = onnxruntime.SessionOptions()
        if kernels:
            options.register_custom_ops_library(str(kernels))
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # There may be more threads than cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"]
        )
        self.path = path
        self.inputs = [value.name for value in self.session.get_inputs()]
        self.outputs = [value.name for value in self.session.get_outputs()]

    def __call__(self, batch):
        results = self.session.run(None, {name: batch[name] for name in self.inputs})
        if self.outputs == ["output"]:
            return results[0]
        return dict(zip(self.outputs, results, strict=True))


def exported(model, folder, threads=2, **kwargs):
    gdl.export_onnx(model, folder / "model.onnx", **kwargs)
    return OnnxModel(folder / "model.onnx", threads)


def start_python(*arguments, cwd=ROOT, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **{k: str(v) for k, v in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    """Returns the standard output and error of a process that ends with `status`."""
    output, errors = process.communicate(timeout=600)
    assert process.returncode == status, output + errors
    return output, errors


def run_python(*arguments, **options):
    return finish(start_python(*arguments, **options))[0]
