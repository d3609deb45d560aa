from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_choice, check_integer
from keras_gdl.graph.laplacian import NORMALIZATIONS
from keras_gdl.graph.spectrum import ENDS
from keras_gdl.layers.base import ResizingLayer, register
from keras_gdl.ops import tensors
from keras_gdl.ops.spectral import laplacian


@register
class LaplacianSpectrum(ResizingLayer):
    """The basis of a graph that is an input: `keras_gdl.spectrum` on each call.

    It runs `tf.linalg.eigh` in float64, on up to 4,096 nodes. It takes all nodes as one
    graph, so feed it one graph at a time. No gradient reaches the weights, and there is
    no ONNX form.

    Args:
        modes: How many eigenpairs to keep. `None` keeps all.
        normalization: `None` for `D - W`, or `"symmetric"` for `I - D^-1/2 W D^-1/2`.
        which: Whether to keep the `"lowest"` or the `"highest"` modes.

    Call arguments:
        nodes: `[N, C]` or `[B, N, C]` features, which only tell `N`.
        edges: `[E, 2]` rows of `(source, target)`, with each link in both directions.
        edge_weights: Optional `[E]` symmetric weights that are not negative.

    Returns:
        `{"values": [d], "vectors": [N, d]}`, ascending and in at least float32.

    Example:

    >>> edges = np.array([[0, 1], [1, 0]])
    >>> gdl.layers.LaplacianSpectrum(2)(np.ones((2, 1)), edges)["values"].numpy()
    array([0., 2.], dtype=float32)
    """

    def __init__(
        self,
        modes: int | None = None,
        normalization: str | None = None,
        which: str = "lowest",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if modes is not None:
            modes = check_integer("modes", modes, high=laplacian.MAX_DENSE_NODES)
        self.modes = modes
        self.normalization = check_choice(
            "normalization", normalization, NORMALIZATIONS
        )
        self.which = check_choice("which", which, ENDS)

    def call(
        self, nodes: Any, edges: Any, edge_weights: Any = None
    ) -> dict[str, tf.Tensor]:
        count = tensors.count_nodes(nodes)
        graph = laplacian.WeightedGraph.checked(count, edges, edge_weights, tf.float64)
        values, vectors = laplacian.decompose(
            graph, self.modes, self.normalization, self.which, layer_name=self.name
        )
        size = count if isinstance(count, int) else None
        return {
            "values": tf.ensure_shape(self.widen(values), [self.modes or size]),
            "vectors": tf.ensure_shape(self.widen(vectors), [size, self.modes or size]),
        }

    def get_config(self) -> dict[str, Any]:
        return self.config_with("modes", "normalization", "which")
