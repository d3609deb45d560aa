"""Models that earlier releases saved must load, and give the outputs that they gave.

`python -m tests.test_saved_models` adds a fixture for each model that has none. Run it
on the oldest Keras, which can't read all that later ones write. Never replace a
released fixture.
"""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_gdl as gdl
from tests import networks
from tests.support import FIXTURES, batch_of

SAVED = FIXTURES / "saved"


def any_spectrum():
    inputs = networks.graph_inputs()
    graph = [inputs[name] for name in ("nodes", "edges", "edge_weights")]
    x = gdl.layers.ChebyshevConv(2, 3, lambda_max=1.5)(*graph)
    basis = gdl.layers.LaplacianSpectrum(normalization="symmetric")(*graph)
    layer = gdl.layers.SpectralConv(2, 4, over="eigenvalue", eigenvalue_range=(0, 2))
    return keras.Model(inputs, layer(x, basis))


def outputs_of(model, arrays):
    batch = keras.tree.map_structure(lambda x: arrays[x.name], model.input)
    return keras.tree.flatten(model(batch))


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.keras")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_a_saved_model_gives_its_output(path):
    arrays = dict(np.load(path.with_suffix(".npz")))
    for index, output in enumerate(outputs_of(keras.saving.load_model(path), arrays)):
        assert_allclose(output, arrays.pop(f"arr_{index}"), atol=1e-5, strict=True)
    assert not [name for name in arrays if name.startswith("arr_")]


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.weights.h5")), ids=lambda p: p.name
)
def test_saved_weights_load_into_a_new_model(path):
    name = path.name.removesuffix(".weights.h5")
    model, arrays = getattr(networks, name)(), np.load(path.with_name(f"{name}.npz"))
    model.load_weights(path)
    assert_allclose(outputs_of(model, arrays)[0], arrays["arr_0"], atol=1e-5)


def test_every_layer_is_in_a_fixture():
    kinds = {
        type(layer).__name__
        for path in SAVED.glob("*/*.keras")
        for layer in keras.saving.load_model(path)._flatten_layers()
    }
    assert not set(gdl.layers.__all__) - kinds


def add_fixtures():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    points = [rng.normal(size=(size, 3)).astype("float32") for size in (12, 7)]
    arrays = batch_of(
        *(gdl.Graph.from_points(p, 3, None, True, 1.0, nodes=np.sin(p)) for p in points)
    )
    arrays["signals"] = rng.normal(size=(2, 12, 2)).astype("float32")
    arrays["faces"] = np.arange(12).reshape(4, 3)
    (folder := SAVED / gdl.__version__).mkdir(parents=True, exist_ok=True)
    spectral = (
        networks.fixed_grid,
        networks.fixed_surface,
        networks.own_spectra,
        any_spectrum,
    )
    geometric = networks.point_levels, networks.mesh_sides, networks.point_pairs
    geometric += (networks.spline_u_net,)
    for build in (*networks.ON_BATCHES.values(), *spectral, *geometric):
        if any(SAVED.glob(f"*/{build.__name__}.keras")):
            continue
        model = build()
        # Unlike what a fresh layer holds, so that a weight which isn't loaded shows.
        for weight in model.trainable_weights:
            weight.assign(rng.normal(0, 0.3, weight.shape))
        model.save(folder / f"{build.__name__}.keras")
        model.save_weights(folder / f"{build.__name__}.weights.h5")
        np.savez(folder / build.__name__, *outputs_of(model, arrays), **arrays)


if __name__ == "__main__":
    add_fixtures()
