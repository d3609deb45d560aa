from typing import Any

import tensorflow as tf

from keras_gdl.arguments import check_choice, check_integer
from keras_gdl.graph.laplacian import NORMALIZATIONS
from keras_gdl.layers.base import GraphLayer, register
from keras_gdl.ops import tensors, tracing
from keras_gdl.ops.pooling.pooling import as_graph_sizes
from keras_gdl.ops.spectral import decomposition
from keras_gdl.ops.spectral.laplacian import WeightedGraph
from keras_gdl.spectra.spectrum import ENDS


@register
class LaplacianSpectrum(GraphLayer):
    """The basis of a graph that is an input: `keras_gdl.spectrum` on each call.

    It runs `tf.linalg.eigh` in float64, on graphs of up to 4,096 nodes. Without
    `graph_sizes` it takes all nodes as one graph. No gradient reaches the weights, and
    there is no ONNX form.

    Args:
        modes: How many eigenpairs to keep. `None` keeps all: in a batch, as many as
            its largest graph has.
        normalization: `None` for `D - W`, or `"symmetric"` for `I - D^-1/2 W D^-1/2`.
        which: Whether to keep the `"lowest"` or the `"highest"` modes.

    Call arguments:
        nodes: `[N, C]` or `[B, N, C]` features, which only tell `N`.
        edges: `[E, 2]` rows of `(source, target)`, with each link in both directions.
        edge_weights: Optional `[E]` symmetric weights that are not negative.
        graph_sizes: Optional `[G]` nodes in each graph, which is then decomposed on its
            own. One with fewer nodes than modes repeats its last value, with vectors
            of zeros.

    Returns:
        `{"values": [d], "vectors": [N, d]}`, ascending and in at least float32. With
        `graph_sizes`, the values are `[G, d]`.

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
            modes = check_integer("modes", modes, high=decomposition.MAX_DENSE_NODES)
        self.modes = modes
        self.normalization = check_choice(
            "normalization", normalization, NORMALIZATIONS
        )
        self.which = check_choice("which", which, ENDS)

    def call(
        self, nodes: Any, edges: Any, edge_weights: Any = None, graph_sizes: Any = None
    ) -> dict[str, tf.Tensor]:
        if tracing.for_onnx():
            raise ValueError(
                f"The layer `{self.name}` (LaplacianSpectrum) can't be exported: ONNX "
                "has no eigensolver. For one fixed graph use `FixedSpectrum`. "
                "Otherwise call `spectrum` beforehand, and pass the basis as inputs: "
                '`{"values": ..., "vectors": ...}`.'
            )
        count = tensors.count_nodes(nodes)
        graph = WeightedGraph.checked(count, edges, edge_weights, tf.float64)
        choice = decomposition.Choice(self.modes, self.normalization, self.which)
        size = count if isinstance(count, int) else None
        if graph_sizes is None:
            values, vectors = decomposition.decompose(graph, choice)
            shape = [self.modes or size]
        else:
            sizes = as_graph_sizes(graph_sizes, count)
            values, vectors = decomposition.decompose_each(graph, sizes, choice)
            shape = [sizes.shape[0], self.modes]
        return {
            "values": tf.ensure_shape(self.widen(values), shape),
            "vectors": tf.ensure_shape(self.widen(vectors), [size, shape[-1]]),
        }

    def get_config(self) -> dict[str, Any]:
        return self.config_with("modes", "normalization", "which")
