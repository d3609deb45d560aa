"""ONNX files that releases wrote must keep their results, with today's library too.

`python -m tests.export.test_stored_files` adds this version's. Never replace one.
"""

import keras
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnxruntime import quantization
from onnxruntime.transformers import float16

import keras_gdl as gdl
from keras_gdl import layers
from keras_gdl.runtime import library
from tests.export.models import assert_agree
from tests.networks import (
    geometry,
    graph_inputs,
    weighted_graph,
)
from tests.support import FIXTURES, OnnxModel, batch_of, exported

NATIVE = FIXTURES / "onnx"
FIRST = FIXTURES / "saved" / "0.1.0"


@pytest.mark.parametrize("path", sorted(NATIVE.glob("*.onnx")), ids=lambda p: p.stem)
def test_a_file_of_functions_gives_its_outputs(path):
    arrays = dict(np.load(path.with_suffix(".npz")))
    for kernels in (None, library.for_onnxruntime()):
        served = OnnxModel(path, kernels=kernels)
        assert_agree(served(arrays), {name: arrays[name] for name in served.outputs})


@pytest.fixture(scope="module")
def u_net(tmp_path_factory):
    model = keras.saving.load_model(FIRST / "u_net.keras")
    return exported(model, tmp_path_factory.mktemp("u_net"))


def test_a_flat_file_equals_that_of_the_first_release(u_net):
    first, arrays = OnnxModel(FIRST / "u_net.onnx"), np.load(FIRST / "u_net.npz")
    assert (u_net.inputs, u_net.outputs) == (first.inputs, first.outputs)
    assert_allclose(first(arrays)["nodes_out"], arrays["arr_0"], atol=1e-5)
    batch = batch_of(weighted_graph(np.random.default_rng(0), 200, 900))
    assert_agree(u_net(batch), first(batch))


def to_float16(source, target):
    blocked = [*float16.DEFAULT_OP_BLOCK_LIST, "ScatterElements"]
    model = float16.convert_float_to_float16(
        onnx.load(source), keep_io_types=True, op_block_list=blocked
    )
    onnx.save(model, target)


def to_int8(source, target):
    prepared = target.with_name("prepared.onnx")
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    quantization.quantize_dynamic(
        prepared, target, weight_type=quantization.QuantType.QUInt8
    )


@pytest.mark.parametrize(("tool", "error"), [(to_float16, 5e-3), (to_int8, 3e-2)])
def test_the_tools_of_onnxruntime_work_as_the_manual_says(u_net, tool, error, tmp_path):
    tool(u_net.path, tmp_path / "small.onnx")
    arrays = np.load(FIRST / "u_net.npz")
    output = OnnxModel(tmp_path / "small.onnx")(arrays)["nodes_out"]
    assert 1e-6 < np.abs(output - arrays["arr_0"]).max() < error


def later_functions():
    """Those that no earlier file has."""
    graph = graph_inputs()
    x, edges, positions = graph["nodes"], graph["edges"], graph["positions"]
    pseudo = layers.Cartesian()(*geometry(graph, positions))
    x = layers.SeparableSplineConv(3, 2)(x, edges, pseudo)
    x = layers.DepthwiseSplineConv(2, aggregation="max")(x, edges, pseudo)
    disks = layers.DiskClusters(2.0)(*geometry(graph, positions))
    pooled = layers.ClusterPooling()(x, disks["clusters"])
    blended = layers.Interpolation()(
        pooled, disks["positions"], positions, disks["graph_ids"], graph["graph_ids"]
    )
    return keras.Model(graph, {"blended": blended, "clusters": disks["clusters"]})


def add_fixture(build, name):
    keras.utils.set_random_seed(0)
    rng, model = np.random.default_rng(0), build()
    batch = batch_of(weighted_graph(rng, 12, 40), weighted_graph(rng, 7, 15))
    path = NATIVE / f"{name}.onnx"
    assert not path.exists()
    NATIVE.mkdir(exist_ok=True)
    gdl.export_onnx(model, path, batch, native=True)
    np.savez(path.with_suffix(".npz"), **batch, **model(batch))


if __name__ == "__main__":
    add_fixture(later_functions, gdl.__version__)
