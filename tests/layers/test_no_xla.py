"""XLA would compile anew for each size of batch."""

import keras
import tensorflow as tf

import keras_gdl as gdl
from keras_gdl import layers
from tests import networks


def test_keras_gives_xla_to_no_model_with_one_of_our_layers(monkeypatch):
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    builders = (
        *networks.ON_BATCHES.values(),
        *(networks.point_levels, networks.mesh_sides, networks.point_pairs),
        *(networks.fixed_grid, networks.fixed_surface, networks.own_spectra),
    )
    # Those of the models are built, and some have a fixed graph.
    found = [layer for build in builders for layer in build().layers]
    found += [layers.CenteredPositions(), layers.ChebyshevConv(1, 2)]
    found += [layers.DiskClusters(1), layers.VertexNormals(), layers.Polar()]
    found += [layers.DegreeCoordinates()]
    ours = [x for x in found if type(x).__module__.startswith(gdl.__name__)]
    assert {type(layer).__name__ for layer in ours} == set(layers.__all__)

    def gets_xla(layer):
        model = keras.Model()
        model.layer = layer
        model.compile(optimizer=None)
        return model.jit_compile

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])
    assert gets_xla(keras.layers.BatchNormalization())
    assert not [layer.name for layer in ours if gets_xla(layer)]
