"""The TU and LINQS formats."""

import errno
import gzip
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from keras_gdl.datasets import linqs, load_linqs, load_tu, tu

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TU_FILES = {
    "A": "4, 5\n1, 2\n2, 1\n",
    "graph_indicator": "1\n1\n2\n3\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "7\n2\n7\n7\n2\n",
    "node_attributes": "0.5\n1.5\n2.5\n3.5\n4.5\n",
    "edge_labels": "3\n0\n1\n",
}
LINQS_FILES = {
    "content": "p9\t0\t1\tTheory\np2\t1\t0\tAgents\np5\t1\t1\tTheory\n",
    "cites": "p9\tp5\np5\tp9\np2\tp2\n",
}


def clean(text):
    return text.encode()


def on_windows(text):
    return (text + " \n").replace("\n", "\r\n").encode("utf-8-sig")


def write(folder, pattern, files, save=clean):
    folder.mkdir()
    for part, text in files.items():
        (folder / pattern.format(part)).write_bytes(save(text))
    return folder


def check_tu(graphs, labels):
    assert labels.tolist() == [1, 0, 1]
    assert [g.edges.tolist() for g in graphs] == [[[0, 1], [1, 0]], [], [[0, 1]]]
    assert graphs[2].nodes.tolist() == [[3.5, 0, 1], [4.5, 1, 0]]
    assert [g.edge_data["edge_labels"].tolist() for g in graphs] == [
        [[0], [1]],
        [],
        [[3]],
    ]


def check_linqs(graph, labels, classes, ids):
    assert graph.edges.tolist() == [[2, 0], [0, 2]]
    assert graph.nodes.tolist() == [[0, 1], [1, 0], [1, 1]]
    assert (labels.tolist(), classes) == ([1, 0, 1], ["Agents", "Theory"])
    assert ids == ["p9", "p2", "p5"]


@pytest.mark.parametrize("save", [clean, on_windows])
def test_files_read_the_same_however_they_were_saved(tmp_path, save):
    check_tu(*load_tu("T", write(tmp_path / "T", "T_{}.txt", TU_FILES, save)))
    check_linqs(*load_linqs("c", write(tmp_path / "c", "c.{}", LINQS_FILES, save)))


@pytest.mark.parametrize("style", ["{:.1f}", "{:.0E}"])
def test_tu_indices_may_be_written_as_floats(tmp_path, style):
    files = {
        part: re.sub(r"(?<![.\d])\d(?![.\d])", lambda n: style.format(int(n[0])), text)
        for part, text in TU_FILES.items()
    }
    check_tu(*load_tu("T", write(tmp_path / "T", "T_{}.txt", files)))


def test_linqs_files_may_be_gzipped_and_cite_unknown_papers(tmp_path):
    files = {**LINQS_FILES, "cites": LINQS_FILES["cites"] + "p2\tgone\n"}
    folder = write(
        tmp_path / "c", "c.{}.gz", files, lambda t: gzip.compress(t.encode())
    )
    with pytest.warns(UserWarning, match="1 citations"):
        check_linqs(*load_linqs("c", folder))


def test_a_regression_without_features(tmp_path):
    files = {part: TU_FILES[part] for part in ("A", "graph_indicator")}
    files["graph_attributes"] = "0.5\n1\n2\n"
    graphs, labels = load_tu("T", write(tmp_path / "T", "T_{}.txt", files))
    assert labels.tolist() == [0.5, 1, 2] and graphs[0].nodes.tolist() == [[1], [1]]


@pytest.mark.parametrize(
    "part, text, message",
    [
        ("A", "1, 2\n2, 3\n2, 1\n", r"Row 2 of .*T_A.txt, \[2, 3\], doesn't link"),
        ("A", "1, 2\n5, 6\n2, 1\n", r"Row 2 of .*T_A.txt, \[5, 6\], doesn't link"),
        ("A", "1, 2\n2", r"Can't read .*T_A.txt"),
        ("node_labels", "0, 0\n0, 0, 5, 1\n", "row 2 has 4 values.*Temporal sets"),
        ("node_attributes", "1e39\n" * 5, "attributes.txt must fit into float32"),
        ("A", "1, 2.5\n", r"T_A.txt: .* whole number .* not 2.5"),
        ("graph_indicator", "", "T_graph_indicator.txt must ascend"),
        ("node_labels", "1\n", "T_node_labels.txt has 1 rows instead of 5"),
    ],
)
def test_a_bad_table_is_named(tmp_path, part, text, message):
    with pytest.raises(ValueError, match=message):
        load_tu("T", write(tmp_path / "T", "T_{}.txt", {**TU_FILES, part: text}))


@pytest.mark.parametrize("rows", range(1, 12))
def test_a_cut_edge_list_gets_a_warning(tmp_path, rows):
    pairs = [(1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 2)]
    lines = [f"{a + start}, {b + start}\n" for start in (0, 3) for a, b in pairs]
    files = {"graph_indicator": "1\n1\n1\n2\n2\n2\n", "graph_labels": "0\n1\n"}
    load_tu("T", write(tmp_path / "whole", "T_{}.txt", {**files, "A": "".join(lines)}))
    files["A"] = "".join(lines[:rows])
    with pytest.warns(UserWarning, match=r"T_A\.txt may be cut short"):
        load_tu("T", write(tmp_path / "cut", "T_{}.txt", files))


def test_a_cut_list_of_citations_gets_a_warning(tmp_path):
    files = {**LINQS_FILES, "cites": "p9\tp5\n"}
    with pytest.warns(UserWarning, match="cut short: it never names 1 of the 3"):
        load_linqs("c", write(tmp_path / "c", "c.{}", files))


@pytest.fixture
def served(server, tmp_path, monkeypatch):
    served, url = server
    monkeypatch.setattr(tu, "_URL", url)
    monkeypatch.setattr(linqs, "_URL", url)
    write(tmp_path / "T", "T_{}.txt", TU_FILES)
    write(tmp_path / "c", "c.{}", LINQS_FILES)
    shutil.make_archive(served / "T", "zip", tmp_path, "T")
    shutil.move(
        shutil.make_archive(served / "c", "gztar", tmp_path, "c"), served / "c.tgz"
    )
    return served


def test_archives_are_downloaded_once_and_never_in_part(served, tmp_path):
    whole = (served / "T.zip").read_bytes()
    (served / "T.zip").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(OSError, match="doesn't unpack"):
        load_tu("T")
    assert not list((tmp_path / "data" / "tu").iterdir())

    (served / "T.zip").write_bytes(whole)
    for _ in range(2):
        check_tu(*load_tu("T"))
        check_linqs(*load_linqs("c"))
        for path in served.iterdir():
            path.unlink()


def test_a_flipped_bit_in_an_archive_is_noticed(served):
    plain = gzip.compress(gzip.decompress((served / "c.tgz").read_bytes()), 0)
    (served / "c.tgz").write_bytes(plain.replace(b"Agents", b"Agentr"))
    with pytest.raises(OSError, match="doesn't unpack to c/: CRC check failed"):
        load_linqs("c")


@pytest.mark.parametrize(
    ("load", "name", "file"),
    [(load_tu, "T", "tu/T/T_edge_labels.txt"), (load_linqs, "c", "c-linqs/c.cites")],
)
def test_a_download_is_checked_whenever_it_is_used(served, tmp_path, load, name, file):
    load(name)
    path = tmp_path / "data" / file
    for harm in (lambda: path.write_bytes(path.read_bytes()[:-6]), path.unlink):
        harm()
        with pytest.raises(ValueError, match=f"{path.name} is missing, cut or changed"):
            load(name)


def test_unpacking_needs_none_of_the_filters_that_python_3_11_2_lacks(
    served, monkeypatch
):
    for name in ("extract", "extractall"):
        monkeypatch.delattr(tarfile.TarFile, name)
    check_linqs(*load_linqs("c"))


@pytest.mark.parametrize("method", ["mkdir", "write_bytes"])
def test_a_full_disk_is_named(served, monkeypatch, method):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, method, fail)
    with pytest.raises(OSError, match=r"Can't write .*No space left.*KERAS_GDL_DATA"):
        load_tu("T")
