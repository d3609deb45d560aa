from keras_gdl.layers.base import register
from keras_gdl.layers.edge_coordinates import EdgeCoordinates


@register
class Cartesian(EdgeCoordinates):
    """Edge offsets as pseudo-coordinates: `d / (2 M) + 1/2`.

    `d = positions[source] - positions[target]`, and `M` is its largest absolute
    component.

    Args:
        scale: `"graph"` or `"node"` takes `M` over the edges of each graph or target
            node; a number fixes it.
        flip: Whether to negate `d`.

    Call arguments:
        positions: `[N, P]` coordinates.
        edges: `[E, 2]` rows of `(source, target)`.
        graph_ids: Optional `[N]` graph of each node.
        targets: Optional `[M, P]` coordinates, which column 1 of `edges` then indexes.
        target_ids: Optional `[M]` graph of each target.

    Returns:
        `[E, P]` values, in `[0, 1]` unless an offset exceeds a fixed `scale`.

    Example:

    >>> positions = np.array([[0.0, 0.0], [2.0, -1.0]])
    >>> gdl.layers.Cartesian()(positions, np.array([[1, 0]])).numpy()
    array([[1.  , 0.25]], dtype=float32)
    """

    _kind = "cartesian"
