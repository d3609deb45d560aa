import keras
import numpy as np
import onnx
import pytest

import keras_gdl as gdl
from tests.support import exported, random_graph


def shapes_of(inputs, folder, **options):
    outputs = [x + 1 for x in keras.tree.flatten(inputs)]
    session = exported(keras.Model(inputs, outputs), folder, **options).session
    return {value.name: value.shape for value in session.get_inputs()}


def graph():
    return random_graph(
        *(np.random.default_rng(0), 4, 7),
        node_data={"normals": np.ones((4, 3))},
        edge_data={"kind": np.ones(7)},
        graph_data={"speed": np.ones(2)},
    )


def test_inputs_share_the_names_of_their_axes(tmp_path):
    dataset = gdl.GraphDataset([graph()])
    assert shapes_of(dataset.inputs(), tmp_path, sample=dataset) == {
        "nodes": ["nodes", 3],
        "positions": ["nodes", 3],
        "normals": ["nodes", 3],
        "graph_ids": ["nodes"],
        "edges": ["edges", 2],
        "kind": ["edges"],
        "graph_sizes": ["graphs"],
        "speed": ["graphs", 2],
    }
    shapes = shapes_of(dataset.inputs(), tmp_path)
    assert shapes["positions"] == ["nodes", 3] and shapes["kind"] == ["kind_0"]


def test_each_graph_of_a_pair_has_its_own(tmp_path):
    dataset = gdl.GraphDataset([{"a": graph(), "b": graph()}])
    shapes = shapes_of(dataset.inputs(), tmp_path, sample=dataset)
    assert shapes["a_positions"] == shapes["a_normals"] == ["a_nodes", 3]
    assert shapes["b_graph_sizes"] == ["b_graphs"]


def test_a_sample_overrules_the_usual_names(tmp_path):
    inputs = {name: keras.Input((1,), name=name) for name in ("nodes", "positions")}
    sample = {"nodes": np.ones((2, 1)), "positions": np.ones((5, 1))}
    shapes = shapes_of(inputs, tmp_path, sample=sample)
    assert shapes == {"nodes": ["nodes", 1], "positions": ["positions_0", 1]}


@pytest.mark.parametrize("native", [False, True])
def test_the_metadata_has_the_version_and_the_edge_convention(native, tmp_path):
    x = keras.Input((1,))
    proto = onnx.load(exported(keras.Model(x, x + 1), tmp_path, native=native).path)
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    assert proto.producer_version == metadata["keras_gdl.version"] == gdl.__version__
    assert "(source, target)" in metadata["keras_gdl.edges"]
