import numpy as np
import pytest

from keras_gdl.graph import mesh


def both_ways(pairs):
    edges = {(a, b) for a, b in pairs} | {(b, a) for a, b in pairs}
    return sorted(map(list, edges), key=lambda edge: edge[::-1])


@pytest.mark.parametrize("count, rows", [(1, 0), (1, 2), (64, 20_000), (2**31 - 1, 50)])
def test_edges_are_distinct_and_ordered_by_target(count, rows):
    faces = np.random.default_rng(0).integers(count, size=(rows, 4), dtype=np.int32)
    sides = [(face[n - 1], face[n]) for face in faces.tolist() for n in range(4)]
    lines = faces[:, ::2]
    links = [(a, b) for a, b in sides + lines.tolist() if a != b]
    assert mesh.edges_of_faces(faces, count, lines).tolist() == both_ways(links)
    assert mesh.symmetrized(lines, count).tolist() == both_ways(lines.tolist())
