"""A damaged file gives a graph or a `ValueError`, and takes little time and memory.

For a longer run: FUZZ_ROUNDS=1000 pytest tests/files/test_damage.py
"""

import faulthandler
import itertools
import math
import os
import random
import re
import struct
import tracemalloc

import pytest

from tests.files.writers import TEXTS, WRITERS, random_mesh, written

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
WORDS = [
    *b"0 -1 1 2.5 255 4294967296 1e999 nan null [] {} list".split(),
    b"9" * 20,
    *(b"", b"\n", b"\r", b"\\\n", b"#", b"/", b'"', b",", b"\0", b"\xff\xff\xff\x7f"),
]


@pytest.fixture
def capped(read):
    def read_within_caps(*arguments, **options):
        faulthandler.dump_traceback_later(60, exit=True, file=2)  # A hang ends the run.
        tracemalloc.start()
        try:
            return read(*arguments, **options)
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            faulthandler.cancel_dump_traceback_later()
            assert peak < 40e6

    return read_within_caps


def damaged(contents, generator):
    for _ in range(generator.choice([1, 1, 2, 5])):
        start = generator.randrange(len(contents) + 1)
        end, word = start + generator.choice([0, 1, 1, 4, 30]), generator.choice(WORDS)
        match generator.randrange(4):
            case 0 if words := list(re.finditer(rb"[-\w.]+", contents)):
                start, end = generator.choice(words).span()
            case 1:
                word = generator.randbytes(end - start)
            case 2:
                word = word.ljust(end - start)[: end - start]
            case _ if generator.random() < 0.5:
                word = contents[start:end] * 2
        contents = contents[:start] + word + contents[end:]
    return contents


def check_positions(graph, kind, contents):
    """Each position stands in the text as Python reads it. No `v` line is lost."""

    def value(word):
        try:
            return float(word.replace(b",", b"."))
        except ValueError:
            return math.nan

    triples, listed = set(), []
    for line in contents.splitlines():
        words = re.findall(rb"[^\0- ;]+" if b";" in line else rb"[^\0- ,]+", line)
        values = list(map(value, words))
        triples |= set(itertools.permutations(values, 3))
        if words[:1] == [b"v"] and all(map(math.isfinite, values[1:4])):
            listed.append(values[1:4])
    if kind == "off":  # A vertex may take several lines.
        values = list(map(value, contents.split()))
        triples |= set(zip(values, values[1:], values[2:], strict=False))
    assert set(map(tuple, graph.positions.tolist())) <= triples
    assert kind != "obj" or graph.positions.tolist() == listed


@pytest.mark.filterwarnings("error", "ignore:.*left out")
@pytest.mark.parametrize("name", WRITERS)
def test_random_damage_raises_nothing_but_a_value_error(capped, name):
    generator, refused = random.Random(name), 0
    files = [written(name, random_mesh(seed, 8)) for seed in range(3)]
    for _ in range(ROUNDS):
        kind, contents = generator.choice(files)
        contents = damaged(contents, generator)
        attributes = generator.choice([[], [], ["normals", "colors"]])
        try:
            graph = capped(kind, contents, attributes, drop_invalid=True)
        except ValueError as error:
            # The cause is in our words: about the file, a face or an edge.
            assert re.search(r"shape\.\w+: (it|a |Face|Edge)", str(error))
            refused += 1
        else:
            if name in TEXTS and not re.search(rb'[\\#"]', contents):
                check_positions(graph, kind, contents)
    assert refused > 0


# OBJ and XYZ state no counts.
@pytest.mark.parametrize("name", [n for n in WRITERS if n[:3] not in ("obj", "xyz")])
def test_a_file_that_is_cut_is_refused(read, name):
    kind, contents = written(name, random_mesh(2, 8))
    # A cut within the last numbers can't always be told.
    for length in range(0, len(contents) - 16, max(2000 // ROUNDS, 1)):
        with pytest.raises(ValueError, match=rf"shape\.{kind}: it"):
            read(kind, contents[:length])


@pytest.mark.parametrize("claim", [10**8, 2**32 - 1])
@pytest.mark.parametrize(
    "name, count",
    [
        ("off", rb"(?<=OFF\n)8"),
        ("off", rb"(?<=OFF\n8 )\d"),
        ("ply text", rb"(?<=element vertex )8"),
        ("ply little", rb"(?<=element vertex )8"),
        ("ply big", rb"(?<=element face )\d"),
        ("gltf", rb'(?<="count": )8'),
        ("pcd text", rb"(?<=WIDTH |OINTS )8"),
        ("pcd binary", rb"(?<=WIDTH |OINTS )8"),
        ("pcd compressed", rb"(?<=WIDTH |OINTS )8"),
        ("stl binary", 80),
        ("glb", 12),
        ("las", 107),
        ("laz", 107),
    ],
)
def test_a_header_that_claims_too_much_allocates_nothing(capped, name, count, claim):
    kind, contents = written(name, random_mesh(2, 8))
    if isinstance(count, int):
        contents = contents[:count] + struct.pack("<I", claim) + contents[count + 4 :]
    else:
        contents = re.sub(count, b"%d" % claim, contents)
    with pytest.raises(ValueError, match=r"truncated|damaged"):
        capped(kind, contents)
