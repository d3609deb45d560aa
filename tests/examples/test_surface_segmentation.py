import numpy as np

from tests.surfaces import lump


def test_every_network_is_scored_on_each_sampling(run, tmp_path):
    """The guide's test holds diffusion to learning. This one runs the whole script."""
    stretches = np.random.default_rng(0).uniform(0.15, 0.2, (5, 1, 3))
    for name, level in [("coarse", 1), ("fine", 2)]:
        mesh = lump(level)
        np.savez(
            tmp_path / name, positions=mesh.positions * stretches, faces=mesh.faces
        )
    networks = "diffusion", "voxel_spline"
    options = "--modes", 9, "--epochs", 20, "--networks", *networks
    results = run("surface_segmentation", "coarse.npz", "fine.npz", *options)["results"]
    assert len(results) == 6 and min(results.values()) > 2 / 8
