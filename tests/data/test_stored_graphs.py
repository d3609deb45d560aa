import json
import os
import pickle
import shutil
import signal
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import keras_gdl as gdl
from keras_gdl import Graph
from keras_gdl.data import graph_writer, stored_graphs
from tests.data.test_labels import marked_graph
from tests.support import FIXTURES, random_graph

# What tests/fixtures/stored/1 holds. That folder is never written again.
GRAPHS = [
    Graph(
        [[0, 1], [2, 1]],
        nodes=np.float32([[1, 2], [3, 4], [5, 6]]),
        positions=[0.1, 0.2, 5_400_000.3],
        edge_weights=[2, 3],
        pseudo=[[0.25], [0.5]],
        faces=[[0, 1, 2]],
        node_data={"part": np.uint8([7, 8, 9])},
        edge_data={"cut": [True, False]},
        graph_data={"speed": 1, "frame": np.eye(2)},
    ),
    Graph([]),
    Graph([[1, 0]], num_nodes=4, faces=[], graph_data={"speed": 2.5}),
    Graph([[0, 0]], np.float32([[7, 8]]), node_data={"part": np.uint8([1])}),
]


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_array_equal(ours.nodes, theirs.nodes, strict=True)
        keras.tree.map_structure(
            lambda a, b: assert_array_equal(a, b, strict=True),
            ours._arguments(),
            theirs._arguments(),
        )


@pytest.fixture
def folder(tmp_path):
    gdl.save_graphs(tmp_path / "graphs", GRAPHS)
    return tmp_path / "graphs"


def test_the_first_format_is_still_read():
    assert_same(gdl.load_graphs(FIXTURES / "stored" / "1", verify=True), GRAPHS)


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_graphs_makes_a_round_trip(seed, tmp_path):
    rng = np.random.default_rng(seed)
    pool = [*GRAPHS, *(random_graph(rng, n, 2 * n, n % 3) for n in range(6))]
    graphs = [pool[n] for n in rng.integers(len(pool), size=4 * seed)]
    gdl.save_graphs(tmp_path, iter(graphs))
    assert_same(gdl.load_graphs(str(tmp_path), verify=True), graphs)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".npy"}


def test_parts_are_lazy_sequences_too(folder):
    graphs = gdl.load_graphs(folder)
    assert_same([graphs[-1], graphs[np.int32(0)]], [GRAPHS[-1], GRAPHS[0]])
    assert_same(graphs[1:][::-2], GRAPHS[1:][::-2])
    assert_same(graphs[[3, 0]], GRAPHS[::-3])
    assert_same(graphs[np.arange(4) > 1], GRAPHS[2:])
    assert_same(pickle.loads(pickle.dumps(graphs[2:])), GRAPHS[2:])
    with pytest.raises(IndexError):
        graphs[4]
    with pytest.raises(ValueError, match="read-only"):
        graphs[0].node_data["part"][0] = 0


def test_a_dataset_knows_all_the_stored_types(tmp_path):
    speeds = [1, 2, 2.5]
    gdl.save_graphs(tmp_path, (Graph([], graph_data={"speed": s}) for s in speeds))
    dataset = gdl.GraphDataset(gdl.load_graphs(tmp_path), "speed", batch_size=1)
    labels = np.float32(speeds)[:, None]
    assert_array_equal([y for _, y in dataset], labels, strict=True)


@pytest.mark.parametrize("seed", range(8))
def test_batches_are_those_of_the_graphs_in_memory(seed, tmp_path):
    rng = np.random.default_rng(seed)
    graphs = [
        marked_graph(rng, count).replace(faces=np.zeros((count, 3), int))
        for count in rng.integers(6, size=12)
    ]
    if seed % 2:
        graphs[5] = graphs[5].replace(edge_weights=rng.random(len(graphs[5].edges)))
    gdl.save_graphs(tmp_path, graphs)
    level = ["node", "edge", "graph"][seed % 3]
    options = {"batch_size": 3, "shuffle": True, "seed": 0, "faces": seed > 3}
    ours, theirs = (
        list(gdl.GraphDataset(source[1:], f"{level}_y", f"{level}_w", **options))
        for source in (gdl.load_graphs(tmp_path), graphs)
    )
    keras.tree.map_structure(
        lambda a, b: assert_array_equal(a, b, strict=True), ours, theirs
    )


def test_one_graph_is_in_memory_at_a_time(tmp_path):
    def graphs():
        for _ in range(3):
            assert not alive
            alive.add(graph := Graph([[0, 1]]))
            yield graph
            del graph

    alive = weakref.WeakSet()
    gdl.save_graphs(tmp_path, graphs())


def test_mapped_arrays_are_never_copied(tmp_path):
    count = 400_000
    np.save(tmp_path / "edges.npy", np.arange(count).repeat(2).reshape(-1, 2))
    np.save(tmp_path / "positions.npy", np.ones((count, 3), np.float32))
    mapped = {p.stem: np.load(p, mmap_mode="r") for p in tmp_path.iterdir()}
    tracemalloc.start()
    gdl.save_graphs(tmp_path / "graphs", [Graph(**mapped)])
    graph = gdl.load_graphs(tmp_path / "graphs")[0].replace(graph_data={"heat": 1})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count and graph.edges[-1].tolist() == [count - 1] * 2


def test_every_cut_or_missing_file_is_named(folder):
    for path in list(folder.iterdir()):
        whole = path.read_bytes()
        for length in (0, 20, len(whole) - 1):
            path.write_bytes(whole[:length])
            with pytest.raises(ValueError, match=f"{path.name} is .*cut"):
                gdl.load_graphs(folder)
        path.unlink()
        with pytest.raises(
            (ValueError, FileNotFoundError), match=f"{path.name} is miss"
        ):
            gdl.load_graphs(folder)
        path.write_bytes(whole)


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::UserWarning")
def test_a_flipped_bit_is_noticed_or_harmless(folder):
    rng, noticed = np.random.default_rng(0), 0
    for path in sorted(folder.iterdir()) * 6:
        whole = path.read_bytes()
        flipped = bytearray(whole)
        flipped[rng.integers(len(whole))] ^= 1 << int(rng.integers(8))
        path.write_bytes(flipped)
        try:
            assert_same(gdl.load_graphs(folder, verify=True), GRAPHS)
        except ValueError as error:
            noticed += 1
            assert path.name in str(error)
        path.write_bytes(whole)
    assert noticed > 50


def test_a_later_version_is_named(folder):
    (folder / "gdl-graphs.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade keras-gdl"):
        gdl.load_graphs(folder)


def test_a_folder_can_be_replaced_by_its_own_graphs(folder, tmp_path):
    (folder / "notes.txt").write_text("mine")
    earlier = gdl.load_graphs(folder)
    gdl.save_graphs(folder, earlier[1:2])
    assert_same(gdl.load_graphs(folder), GRAPHS[1:2])
    assert_same(earlier, GRAPHS)
    assert len(list(folder.iterdir())) == 4 and list(tmp_path.iterdir()) == [folder]


def test_a_failed_write_leaves_things_as_they_were(folder, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    for target in (folder, tmp_path / "new"):
        with pytest.raises(TypeError, match=r"Entry 1 is \(Graph.*Keep labels in"):
            gdl.save_graphs(target, [GRAPHS[1], (GRAPHS[1], 0)])
    with pytest.raises(FileExistsError, match="holds graphs, and no stored graphs"):
        gdl.save_graphs(tmp_path, GRAPHS)
    shapes = (Graph([], graph_data={"x": np.ones(n)}) for n in range(10**9))
    with pytest.raises(ValueError, match=r"at most 200 arrays.*`x` of graph 199"):
        gdl.save_graphs(folder, shapes)
    assert sorted(tmp_path.rglob("*")) == before
    assert_same(gdl.load_graphs(folder), GRAPHS)


def test_a_generator_that_is_used_up_erases_nothing(folder):
    gdl.save_graphs(folder, graphs := iter(GRAPHS))
    with pytest.raises(ValueError, match=r"`graphs` is empty.*used up"):
        gdl.save_graphs(folder, graphs)
    assert_same(gdl.load_graphs(folder), GRAPHS)


def test_a_reader_gets_the_old_graphs_or_the_new_beside_two_writers(folder):
    def write(count):
        for _ in range(40):
            gdl.save_graphs(folder, GRAPHS[:count])

    with ThreadPoolExecutor(2) as threads:
        writers = [threads.submit(write, count) for count in (1, 3)]
        while not all(writer.done() for writer in writers):
            found = gdl.load_graphs(folder)
            assert_same(found, GRAPHS[: len(found)])
    assert [writer.result() for writer in writers] == [None, None]
    assert len({path.stem[-12:] for path in folder.glob("*.npy")}) == 1


def test_a_copy_for_another_process_is_of_the_same_write(folder):
    pickled = pickle.dumps(gdl.load_graphs(folder))
    gdl.save_graphs(folder, GRAPHS[::-1])
    with pytest.raises(ValueError, match="were replaced"):
        pickle.loads(pickled)


@pytest.mark.parametrize("has_blocks", [True, False])
def test_damaged_values_reach_no_batch(has_blocks, tmp_path):
    gdl.save_graphs(tmp_path, [Graph([], np.ones(100_000, "float32"))] * 8)
    if not has_blocks:  # As 0.2.0 wrote it.
        manifest = stored_graphs.read_manifest(tmp_path)
        for entry in manifest["arrays"]:
            del entry["block_crc32"]
        manifest["crc32"] = stored_graphs.checksum_of(manifest)
        (tmp_path / "gdl-graphs.json").write_text(json.dumps(manifest))
    path = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    path.write_bytes(path.read_bytes()[:-1_500_000] + bytes(1_500_000))
    graphs = gdl.load_graphs(tmp_path)
    if has_blocks:
        assert graphs[0].nodes.all()
    for take in (lambda: graphs[7], lambda: gdl.GraphDataset(graphs)[0]):
        with pytest.raises(ValueError, match=f"{path.name} is damaged"):
            take()


def killed_at(step, folder):
    """Whether a process that saves one graph lived to make so many calls on files."""

    def counting(function):
        def counted(*args, **kwargs):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **kwargs)

        return counted

    if not (child := os.fork()):
        try:
            steps = iter(range(1000))
            graph_writer.sync = counting(graph_writer.sync)
            for name in ("rename", "replace", "unlink"):
                setattr(Path, name, counting(getattr(Path, name)))
            gdl.save_graphs(folder, GRAPHS[1:2])
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("earlier", [None, GRAPHS[2:3]])
def test_a_kill_at_any_step_leaves_the_earlier_or_the_new_graphs(earlier, tmp_path):
    folder, step = tmp_path / "graphs", 0
    while True:
        shutil.rmtree(folder, ignore_errors=True)
        if earlier:
            gdl.save_graphs(folder, earlier)
            assert list(tmp_path.iterdir()) == [folder]
        if not killed_at(step, folder):
            break
        if earlier or folder.exists():
            found = gdl.load_graphs(folder, verify=True)
            assert_same(found, earlier if found[0].num_nodes else GRAPHS[1:2])
        gdl.save_graphs(folder, GRAPHS[1:2])
        assert len(list(folder.iterdir())) == 3
        step += 1
    assert step >= 4 and list(tmp_path.iterdir()) == [folder]
    assert_same(gdl.load_graphs(folder), GRAPHS[1:2])
