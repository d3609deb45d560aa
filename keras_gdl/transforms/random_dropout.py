import numpy as np

from keras_gdl.arguments import check_share
from keras_gdl.graph.graph import Graph
from keras_gdl.transforms.base import BaseTransform


class RandomDropout(BaseTransform):
    """Leaves out random nodes, with their edges, faces and data. One always stays.

    Args:
        rate: Each node's chance to be left out.

    Example:

    >>> cloud = gdl.Graph([], positions=np.zeros((1000, 3)))
    >>> 700 < gdl.transforms.RandomDropout(0.2)(cloud).num_nodes < 900
    True
    """

    def __init__(self, rate: float = 0.1) -> None:
        self.rate = check_share("rate", rate)

    def _apply(self, graph: Graph, rng: np.random.Generator) -> Graph:
        draws = rng.random(graph.num_nodes)
        return graph.subgraph(draws >= min(self.rate, draws.max(initial=0)))
