from keras_gdl.layers.base import register
from keras_gdl.layers.edge_coordinates import EdgeCoordinates


@register
class Spherical(EdgeCoordinates):
    """Edge offsets in spherical form as pseudo-coordinates: `(ρ / M, θ / 2π, φ / π)`.

    `ρ` is the length of `d = positions[source] - positions[target]`, `θ` its angle
    around the z axis and `φ` its angle to that axis. `M` is the largest `ρ`. Give the
    convolution `closed=[False, True, False]`.

    Args:
        scale: `"graph"` or `"node"` takes `M` over the edges of each graph or target
            node; a number fixes it.
        flip: Whether to negate `d`, as PyTorch Geometric's `Spherical` does.

    Call arguments:
        positions: `[N, 3]` coordinates.
        edges: `[E, 2]` rows of `(source, target)`.
        graph_ids: Optional `[N]` graph of each node.
        targets: Optional `[M, 3]` coordinates, which column 1 of `edges` then indexes.
        target_ids: Optional `[M]` graph of each target.

    Returns:
        `[E, 3]` values, which are 0 for coincident points.

    Example:

    >>> positions = np.array([[0.0, 0.0, 0.0], [0.0, 2.0, 0.0]])
    >>> gdl.layers.Spherical()(positions, np.array([[1, 0]])).numpy()
    array([[1.  , 0.25, 0.5 ]], dtype=float32)
    """

    _columns = 3
    _kind = "spherical"
