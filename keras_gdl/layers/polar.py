from keras_gdl.layers.base import register
from keras_gdl.layers.edge_coordinates import EdgeCoordinates


@register
class Polar(EdgeCoordinates):
    """Edge offsets in polar form as pseudo-coordinates: `(ρ / M, θ / 2π)`.

    `ρ` and `θ` are the length and angle of `d = positions[source] - positions[target]`,
    and `M` is the largest `ρ`. Give the convolution `closed=[False, True]`.

    Args:
        scale: `"graph"` or `"node"` takes `M` over the edges of each graph or target
            node; a number fixes it.
        flip: Whether to negate `d`, as PyTorch Geometric's `Polar` does.

    Call arguments:
        positions: `[N, 2]` coordinates.
        edges: `[E, 2]` rows of `(source, target)`.
        graph_ids: Optional `[N]` graph of each node.
        targets: Optional `[M, 2]` coordinates, which column 1 of `edges` then indexes.
        target_ids: Optional `[M]` graph of each target.

    Returns:
        `[E, 2]` values, which are 0 for coincident points.

    Example:

    >>> positions = np.array([[0.0, 0.0], [0.0, 2.0]])
    >>> gdl.layers.Polar()(positions, np.array([[1, 0]])).numpy()
    array([[1.  , 0.25]], dtype=float32)
    """

    _columns = 2
    _kind = "polar"
