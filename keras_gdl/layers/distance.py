from typing import Any

from keras_gdl.layers.base import register
from keras_gdl.layers.edge_coordinates import EdgeCoordinates


@register
class Distance(EdgeCoordinates):
    """Edge lengths as pseudo-coordinates: `ρ / M`.

    `ρ` is the distance from source to target, and `M` is the largest `ρ`.

    Args:
        scale: `"graph"` or `"node"` takes `M` over the edges of each graph or target
            node; a number fixes it.

    Call arguments:
        positions: `[N, P]` coordinates.
        edges: `[E, 2]` rows of `(source, target)`.
        graph_ids: Optional `[N]` graph of each node.
        targets: Optional `[M, P]` coordinates, which column 1 of `edges` then indexes.
        target_ids: Optional `[M]` graph of each target.

    Returns:
        `[E, 1]` values, in `[0, 1]` unless an edge exceeds a fixed `scale`.

    Example:

    >>> positions = np.array([[0.0, 0.0], [3.0, 4.0]])
    >>> gdl.layers.Distance(scale=10.0)(positions, np.array([[1, 0]])).numpy()
    array([[0.5]], dtype=float32)
    """

    _kind = "distance"

    def __init__(self, scale: str | float = "graph", **kwargs: Any) -> None:
        super().__init__(scale, False, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("scale")
