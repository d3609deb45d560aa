"""Which function has which ONNX form."""

import inspect
from collections.abc import Callable
from typing import Any

from keras_gdl.export.forms import segments, tensors
from keras_gdl.export.forms.geometry import coordinates, neighbours
from keras_gdl.export.forms.pooling import coarse_graph
from keras_gdl.export.forms.spectral import multipliers
from keras_gdl.ops.geometry.coordinates import arctan
from keras_gdl.ops.geometry.neighbours import largest
from keras_gdl.ops.pooling.coarse_graph import coarse_edges
from keras_gdl.ops.segments import distinct, segment_max, segment_sum
from keras_gdl.ops.spectral.multipliers import transform
from keras_gdl.ops.tensors import guard

_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    inspect.unwrap(arctan): coordinates.arctan,
    inspect.unwrap(coarse_edges): coarse_graph.coarse_edges,
    inspect.unwrap(distinct): segments.distinct,
    inspect.unwrap(guard): tensors.guard,
    inspect.unwrap(largest): neighbours.largest,
    inspect.unwrap(segment_max): segments.segment_max,
    inspect.unwrap(segment_sum): segments.segment_sum,
    inspect.unwrap(transform): multipliers.transform,
}


def in_onnx_form(function: Callable[..., Any], *arguments: Any) -> Any:
    """The export target for the inside of a placeholder."""
    return _FORMS.get(function, function)(*arguments)
