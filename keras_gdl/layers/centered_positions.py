from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_positive
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import precision, tensors
from keras_gdl.ops.geometry import frames


@register
class CenteredPositions(GraphLayer):
    """`(positions - their graph's mean) / unit`, computed in float64.

    The result is small enough for float32, in which searches are faster, and may serve
    as a feature.

    With `align`, it is also turned onto the graph's principal axes, the longest first,
    so that no rotation changes it. Each axis points to where the shape has its longer
    tail, as far as a right-handed frame allows. An axis that the shape's symmetry
    leaves open fades to 0, as all of a sphere's do. So give a search the positions
    without `align`.

    Args:
        unit: The length that becomes 1.
        align: Whether to turn 3-D positions onto their principal axes.

    Call arguments:
        positions: `[N, P]` coordinates.
        graph_sizes: Optional `[G]` nodes in each graph.

    Returns:
        `[N, P]` coordinates in float32, unless the layer's type is float64.

    Example:

    >>> positions = np.array([[6e6, 1.0], [6e6 + 0.5, 1.0]])
    >>> gdl.layers.CenteredPositions(unit=0.25)(positions).numpy()
    array([[-1.,  0.], [ 1.,  0.]], dtype=float32)
    """

    def __init__(self, unit: float = 1.0, align: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.unit, self.align = check_positive("unit", unit), align

    def call(self, positions: Any, graph_sizes: Any = None) -> tf.Tensor:
        positions = precision.exact_positions("positions", positions)
        columns = 3 if self.align else None
        positions = tensors.as_positions(positions, self.wide_dtype, columns)
        graphs = frames.Graphs(positions, graph_sizes)
        if self.align:
            moved = frames.along_principal_axes(positions, graphs)
        else:
            moved = graphs.centered(positions)
        return tf.ensure_shape(self.widen(moved / self.unit), positions.shape)

    def get_config(self) -> dict[str, Any]:
        return self.config_with("unit", "align")
