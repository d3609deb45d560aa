"""A filter on the modes of one graph, or of each graph of a batch."""

import tensorflow as tf

from keras_gdl.ops import placement
from keras_gdl.ops.spectral import multipliers
from keras_gdl.ops.spectral.basis import Basis
from keras_gdl.ops.tensors import size_of


def convolve(
    nodes: tf.Tensor, basis: Basis, kernel: tf.Tensor, positions: tf.Tensor | None
) -> tf.Tensor:
    """From `[N, B, Cin]` to `[N, B, Cout]`.

    `positions`, shaped like the basis's values, are the modes' places on the spline
    through `kernel`. Without them, `kernel` has a row for each mode.
    """
    if basis.sizes is None:
        if positions is not None:
            kernel = multipliers.interpolate(kernel, positions)
        return multipliers.convolve(basis.weighted(nodes), basis.vectors, kernel)

    spectra = basis.project(nodes)
    graphs, modes, signals = (size_of(spectra, axis) for axis in range(3))
    size, channels, filters = kernel.shape
    if positions is None:
        by_mode = tf.transpose(spectra, [1, 0, 2, 3])
        mixed = (
            placement.reshape(by_mode, lambda: [modes, graphs * signals, channels])
            @ kernel
        )
        mixed = placement.reshape(mixed, lambda: [modes, graphs, signals, filters])
        return basis.expand(tf.transpose(mixed, [1, 0, 2, 3]))
    # Each graph has multipliers of its own. They are never formed: the spline's weights
    # go on the spectra, and one product then takes the whole kernel.
    rows = graphs * modes
    weights = multipliers.spline_weights(
        size, placement.reshape(positions, lambda: [rows])
    )
    terms = placement.reshape(weights, lambda: [rows, 1, size, 1]) * placement.reshape(
        spectra, lambda: [rows, signals, 1, channels]
    )
    terms = placement.reshape(terms, lambda: [rows * signals, size * channels])
    mixed = terms @ tf.reshape(kernel, [size * channels, filters])
    return basis.expand(
        placement.reshape(mixed, lambda: [graphs, modes, signals, filters])
    )
