import hashlib
import pickle

import numpy as np
import pytest
import scipy.sparse

from keras_gdl.datasets import load_planetoid, planetoid


@pytest.fixture
def served(server, monkeypatch):
    """Six papers in Planetoid's format. The test papers are 5 and 3; 4 has no data."""
    folder, url = server
    parts = {
        "allx": scipy.sparse.csr_matrix([[1.0], [2.0], [3.0]]),
        "ally": np.eye(3),
        "tx": scipy.sparse.csr_matrix([[6.0], [4.0]]),
        "ty": np.eye(3)[[2, 1]],
        "y": np.eye(3)[:2],
        "graph": {0: [1, 1, 0], 1: [0], 5: [4]},
    }
    # Modules that don't exist, as those in the published files soon won't.
    files = {
        part: pickle.dumps(value, protocol=3)
        .replace(b"scipy.sparse._csr", b"scipy.sparse.gone")
        .replace(b"numpy._core.multiarray", b"numpy.gone.multiarray")
        for part, value in parts.items()
    }
    assert b"scipy.sparse.gone" in files["allx"]
    files["test.index"] = b"5\n3\n"
    for part, contents in files.items():
        (folder / f"ind.cora.{part}").write_bytes(contents)
    hashes = {part: hashlib.sha256(data).hexdigest() for part, data in files.items()}
    monkeypatch.setattr(planetoid, "_SHA256", {"cora": hashes})
    monkeypatch.setattr(planetoid, "_URL", url)
    monkeypatch.setattr(planetoid, "_VALIDATION_NODES", 1)
    return folder


def test_it_downloads_once_and_puts_the_test_nodes_in_place(served):
    load_planetoid("Cora")
    for path in served.iterdir():
        path.unlink()
    graph, labels, *masks = load_planetoid("cora")
    assert graph.nodes.ravel().tolist() == [1, 2, 3, 4, 0, 6]
    assert graph.edges.tolist() == [[1, 0], [0, 1], [5, 4], [4, 5]]
    assert labels.tolist() == [0, 1, 2, 1, 0, 2]
    assert [np.flatnonzero(mask).tolist() for mask in masks] == [[0, 1], [2], [3, 5]]


def test_an_altered_file_is_neither_unpickled_nor_kept(served, tmp_path):
    (served / "ind.cora.allx").write_bytes(b"not a pickle")
    with pytest.raises(ValueError, match=r"ind\.cora\.allx differs"):
        load_planetoid("cora", served)
    with pytest.raises(OSError, match=r"ind\.cora\.allx is missing, and fetching"):
        load_planetoid("cora")
    assert not list((tmp_path / "data" / "planetoid").iterdir())


def test_windows_line_ends_make_no_difference(served):
    (served / "ind.cora.test.index").write_bytes(b"5\r\n3\r\n\r\n")
    assert load_planetoid("cora", served).labels.tolist() == [0, 1, 2, 1, 0, 2]
