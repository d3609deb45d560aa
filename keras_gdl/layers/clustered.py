"""What the layers share that take clusters, either as an input or as a constant."""

from typing import Any, Self

import numpy as np
import tensorflow as tf

from keras_gdl.arguments import check_index_type
from keras_gdl.graph import arrays
from keras_gdl.layers.base import GraphLayer
from keras_gdl.layers.constants import decode_array, encode_array
from keras_gdl.ops import tensors


class Clustered(GraphLayer):
    def __init__(self, clusters: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.clusters = None if clusters is None else _checked(clusters)
        self._has_fixed_graph = clusters is not None

    def choose_clusters(self, given: Any) -> tf.Tensor:
        if (given is None) == (self.clusters is None):
            raise ValueError(
                f"Give `clusters` to {type(self).__name__} once: either as an array to "
                "its constructor, or as a tensor to its call."
            )
        return tensors.as_indices("clusters", self.clusters if given is None else given)

    def config_with(self, *names: str) -> dict[str, Any]:
        clusters = None if self.clusters is None else encode_array(self.clusters)
        return {**super().config_with(*names), "clusters": clusters}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        saved = config["clusters"]
        return cls(**{**config, "clusters": saved and decode_array(saved)})


def _checked(clusters: Any) -> np.ndarray:
    clusters = arrays.as_numbers("clusters", clusters)
    check_index_type("clusters", clusters.dtype.name)
    tensors.check_rank("clusters", clusters.shape, {1: "[num_nodes]"})
    if clusters.size and not 0 <= clusters.min() <= clusters.max() < len(clusters):
        raise ValueError(
            "`clusters` must be numbered from 0, without more clusters than nodes. "
            f"Received: {clusters.min()} to {clusters.max()} for {len(clusters)} nodes."
        )
    return arrays.frozen(clusters, np.int64)
