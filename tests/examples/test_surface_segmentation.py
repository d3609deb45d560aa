import numpy as np

from tests.surfaces import lump


def test_the_networks_find_the_parts_on_each_sampling(run, tmp_path, check_accuracy):
    """The bodies stand at any height, so a point alone can't tell its part.

    They are so thin that the parts lie above each other, and no turn confuses two.
    """
    rng = np.random.default_rng(0)
    stretches = rng.uniform(0.095, 0.1, (10, 1, 3))
    heights = rng.uniform(-1, 1, (10, 1, 1)) * [0, 1, 0]
    for name, level in [("coarse", 1), ("fine", 2)]:
        mesh = lump(level, axes=(0.5, 6, 0.55))
        positions = mesh.positions * stretches + heights
        np.savez(tmp_path / name, positions=positions, faces=mesh.faces)
    networks = "diffusion", "voxel_spline"
    options = "--modes", 9, "--epochs", 40, "--networks", *networks
    results = run("surface_segmentation", "coarse.npz", "fine.npz", *options)["results"]
    assert len(results) == 6
    for network in networks:
        check_accuracy(results[network, "coarse meshes"], least=0.8)
