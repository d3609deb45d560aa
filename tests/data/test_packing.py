import keras
import numpy as np
import pytest

import keras_gdl as gdl


def graphs_of(sizes):
    return [gdl.Graph([], np.full(size, number)) for number, size in enumerate(sizes)]


def batches_of(sizes, epoch=0, **options):
    dataset = gdl.GraphDataset(graphs_of(sizes), range(len(sizes)), seed=0, **options)
    dataset.set_epoch(epoch)
    return [labels.tolist() for _, labels in dataset]


def test_batches_fill_up_in_order_and_a_larger_graph_is_alone():
    sizes = [4, 6, 1, 12, 0, 3, 3, 3, 3]
    assert batches_of(sizes, max_nodes=10) == [[0, 1], [2], [3], [4, 5, 6, 7], [8]]
    assert batches_of(sizes, max_nodes=10, batch_size=3)[3:] == [[4, 5, 6], [7, 8]]
    assert len(batches_of([1] * 100, max_nodes=100)) == 1
    with pytest.raises(ValueError, match="`max_nodes` must be an integer"):
        batches_of(sizes, max_nodes=0)


@pytest.mark.parametrize(
    "sizes",
    [
        np.random.default_rng(0).integers(1, 25, 60),
        np.repeat([2, 9], 30),
        np.tile([15, 8, 7], 20),  # No other mix fills every batch.
    ],
    ids=["random", "sorted", "tight"],
)
def test_each_shuffled_epoch_has_every_graph_in_as_many_batches(sizes):
    count, seen = len(batches_of(sizes, max_nodes=30)), set()
    for epoch in range(8):
        batches = batches_of(sizes, epoch, max_nodes=30, shuffle=True)
        assert len(batches) == count
        assert sorted(np.concatenate(batches)) == list(range(60))
        assert all(0 < sizes[batch].sum() <= 30 for batch in batches)
        seen |= set(map(frozenset, batches))
    assert len(seen) > 4 * count


def test_predict_keeps_the_order_of_stored_graphs(tmp_path):
    gdl.save_graphs(tmp_path / "graphs", graphs_of([9, 5, 2, 7, 1, 1]))
    stored = gdl.load_graphs(tmp_path / "graphs")[1:]
    dataset = gdl.GraphDataset(stored, max_nodes=8, shuffle=True)
    assert len(dataset) == 3
    inputs = dataset.inputs()
    rows = keras.Model(inputs, 2 * inputs["nodes"]).predict(dataset, verbose=0)
    assert [part.mean() for part in dataset.split(rows)] == [2, 4, 6, 8, 10]
