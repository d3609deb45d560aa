"""No value changes on its way into a batch, unless an error says so."""

import keras
import numpy as np
import pandas
import pytest
from numpy.testing import assert_array_equal

from keras_gdl import Graph, GraphDataset

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Lazy:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


def holding(level, value):
    """A graph with one such value, and labels that fit nothing else."""
    return Graph([[0, 0]], **{f"{level}_data": {"speed": [value]}})


@pytest.mark.parametrize("index", [[2, 0, 3, 1], [7, 4, 9, 5]])
def test_a_data_frame_is_read_by_position(index):
    graphs = [Graph([], num_nodes=n) for n in range(1, 5)]
    table = pandas.DataFrame({"graph": graphs, "y": range(1, 5)}, index)
    inputs, labels, weights = GraphDataset(table.graph, table.y, table.y)[0]
    for values in (inputs["graph_sizes"], labels, weights):
        assert values.tolist() == [1, 2, 3, 4]
    assert GraphDataset(graphs[3], table.y)[0][1].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("level", ["node", "edge", "graph"])
@pytest.mark.parametrize("speeds", [[1, 1.5, 2.75], [True, False, 5], [True, 2, 0.5]])
def test_the_model_sees_values_of_a_wider_type_than_the_first(level, speeds):
    dataset = GraphDataset([holding(level, s) for s in speeds], batch_size=1)
    inputs = dataset.inputs()
    model = keras.Model(inputs, keras.layers.Identity()(inputs["speed"]))
    assert model.predict(dataset, verbose=0).ravel().tolist() == speeds


def test_types_are_those_after_the_transform():
    def halve(graph, rng):
        return graph.replace(node_data={"speed": graph.node_data["speed"] / 2})

    dataset = GraphDataset([holding("node", 3)], transform=halve)
    assert dataset.inputs()["speed"].dtype == "float32"
    assert dataset[0][0]["speed"].tolist() == [1.5]


def test_labels_keep_their_fractions():
    graphs = [Graph([], [0.0])] * 8
    dataset = GraphDataset(graphs, [0] * 6 + [0.9] * 2, batch_size=2)
    inputs = dataset.inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs["nodes"]))
    model.compile(loss="mae")
    assert model.evaluate(dataset, verbose=0) == pytest.approx(0.225)


def test_lazy_data_is_refused_at_the_first_fraction():
    speeds = [1, 2.0, 2.5]
    graphs = [holding("graph", speed) for speed in speeds]
    for name, dataset in [
        ("speed", GraphDataset(Lazy(graphs), batch_size=1)),
        ("labels", GraphDataset(graphs, Lazy(speeds), batch_size=1)),
    ]:
        inputs, *labels = dataset[1]
        assert_array_equal([*labels, inputs["speed"][0]][0], [2], strict=True)
        with pytest.raises(ValueError, match=rf"`{name}` must fit into int64.*2\.5"):
            dataset[2]


@pytest.mark.parametrize("sequence", [list, Lazy])
def test_arrays_without_rows_take_the_type_and_shape_of_the_others(sequence):
    graphs = [
        Graph([], edge_data={"ends": []}),
        Graph([[0, 1]], edge_data={"ends": [[4, 5]]}),
    ]
    dataset = GraphDataset(sequence(graphs), sequence([[], [[1], [2]]]), batch_size=1)
    inputs, labels = dataset[0]
    assert_array_equal(inputs["ends"], np.empty((0, 2), np.int64), strict=True)
    assert_array_equal(labels, np.empty((0, 1), np.int64), strict=True)


@pytest.mark.parametrize(
    ("value", "message"), [(np.uint64(2**63), "int64"), (1e39, "float32")]
)
def test_a_value_that_no_batch_holds_is_refused(value, message):
    with pytest.raises(ValueError, match=f"`speed` must fit into {message}"):
        GraphDataset(holding("node", value))[0]


def test_a_name_has_one_level():
    with pytest.raises(ValueError, match="for each node, and one for each edge"):
        GraphDataset([holding("node", 1), holding("edge", 1)])


def test_masked_entries_are_refused():
    with pytest.raises(ValueError, match="`nodes` must have no masked entries"):
        Graph([], np.ma.masked_equal([1, -999], -999))


MAP = np.array([[500_000, 5_400_000 + y] for y in (0, 0.1, 0.2)])


@pytest.mark.parametrize("edges", [[], [[0, 1], [1, 2]]])
@pytest.mark.parametrize(
    "positions", [MAP, (MAP * 100).astype(int), MAP.astype(np.longdouble), MAP * 1e-55]
)
def test_positions_that_float32_would_distort_stay_float64(positions, edges):
    large = Graph.from_points(1e6 * np.random.default_rng(0).random((50, 2)), k=3)
    far = Graph(edges, positions=positions)
    dataset = GraphDataset([large, far, large], batch_size=1)
    assert dataset.inputs()["positions"].dtype == dataset[0][0]["positions"].dtype
    assert_array_equal(dataset[1][0]["positions"], far.positions, strict=True)
    with pytest.raises(
        ValueError, match=r"`positions`.*graph 1\. Put such a graph first"
    ):
        GraphDataset(Lazy([large, far]))[0]


def test_a_stray_point_at_the_origin_changes_nothing():
    points = np.vstack([[0, 0], 30 * np.random.default_rng(0).random((99, 2)) + MAP[0]])
    assert (
        GraphDataset(Graph([], positions=points))[0][0]["positions"].dtype == "float64"
    )


@pytest.mark.parametrize("level", ["node", "graph"])
def test_other_arrays_that_float32_would_flatten_stay_float64(level):
    times = 1.7e9 + np.arange(9).reshape(3, 3)
    graphs = [Graph([], num_nodes=3, **{f"{level}_data": {"time": t}}) for t in times]
    dataset = GraphDataset(graphs)
    inputs = dataset.inputs()
    model = keras.Model(inputs, inputs["time"] - np.float64(1.7e9))
    assert model.predict(dataset, verbose=0).ravel().tolist() == [*range(9)]
    model = keras.Model(inputs, keras.layers.Rescaling(1, -1.7e9)(inputs["time"]))
    with pytest.raises(ValueError, match="would round `time` to float32"):
        model.predict(dataset, verbose=0)


def test_labels_that_no_float32_output_could_match_are_refused():
    with pytest.raises(ValueError, match=r"within `labels`.*Subtract a common origin"):
        GraphDataset(Graph([], num_nodes=3), MAP)[0]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_ordinary_clouds_are_float32(scale):
    rng = np.random.default_rng(0)
    clouds = [scale * rng.random((n, 3)) for n in (0, 1, 2, 3000)]
    for k in (None, 4):
        graphs = [Graph.from_points(p, k) if k else Graph([], None, p) for p in clouds]
        inputs, _ = GraphDataset(graphs, [scale * 0.1] * 4)[0]
        assert inputs["positions"].dtype == "float32"
