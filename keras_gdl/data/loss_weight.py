"""Makes the loss that Keras logs the whole data set's, where a mask or weights count.

Keras averages the batches' losses, each weighted by the length of its first input. That
is right only if the loss divided by as much. Where it divided by the weights' sum, or
by the labels that it didn't ignore, an input of that length and no width goes first.
"""

import dataclasses
import math
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import numpy as np

from keras_gdl.data.global_loss import GlobalLoss
from keras_gdl.internals import Reader

# It is no identifier, so no graph's array has this name.
_INPUT = "loss-weight"

# Lengths are whole and fit into int32. A heavy batch gets about this one, which gives
# fractions six digits and leaves room for a batch that is thousands of times heavier.
_USUAL_LENGTH, _LONGEST = 2**18, 2**31 - 1


@dataclasses.dataclass(frozen=True)
class LossWeight:
    output: str | None
    ignored_class: int | None
    sums_weights: bool
    class_weight: dict[int, float] | None
    # A power of two, so that counts stay exact.
    unit: float = dataclasses.field(default=1.0, compare=False)

    @classmethod
    def needed_by(
        cls,
        reader: Reader,
        output: str | None,
        some_batches: Callable[[], Iterable[tuple[Any, ...]]],
        last: "LossWeight | None",
    ) -> "LossWeight | None":
        """None where the number of rows serves. `last` is kept if it still fits."""
        loss = _loss_of(reader.model, output)
        # A function has options if `functools.partial` gave it some.
        is_object = isinstance(loss, keras.losses.Loss)
        options = loss.get_config() if is_object else getattr(loss, "keywords", {})
        ignored, reduction = (
            options.get("ignore_class"),
            options.get("reduction", "mean"),
        )
        sums_weights = reduction == "mean_with_sample_weight"
        if reduction in ("sum", "none", None) or (ignored is None and not sums_weights):
            return None
        # A functional model would report the input as one that it doesn't take.
        warnings.filterwarnings("ignore", f".* Ignored fields: '{_INPUT}'[.]$")
        weight = cls(output, ignored, sums_weights, reader.class_weight)
        if weight == last:
            return last
        if not sums_weights:
            return weight
        heaviest = max(weight._divisor(batch) for batch in some_batches())
        usual = 2.0 ** math.floor(math.log2(heaviest)) if heaviest else 2**10
        return dataclasses.replace(weight, unit=usual / _USUAL_LENGTH)

    def added_to(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        length = self._divisor(batch) / self.unit
        if length > _LONGEST:
            warnings.warn(
                "A batch has thousands of times the `sample_weights` of the others, "
                "and counts for too little in the logged loss. Training is unaffected.",
                stacklevel=1,
            )
        rows = np.empty((round(min(length, _LONGEST)), 0), bool)
        return (OrderedDict({_INPUT: rows, **batch[0]}), *batch[1:])

    def _divisor(self, batch: tuple[Any, ...]) -> float:
        """What the loss divides its sum over this batch by."""
        if len(batch) == 1:
            return 0.0
        labels, *given = (
            x if self.output is None else x[self.output] for x in batch[1:]
        )
        weights = np.ones(len(labels))
        if self.sums_weights and given:
            weights = given[0]
        elif self.sums_weights and self.class_weight:
            is_one_hot = labels.ndim > 1 and labels.shape[-1] > 1
            classes = labels.argmax(axis=-1) if is_one_hot else labels.round().ravel()
            for number, weight in self.class_weight.items():
                weights[classes == int(number)] = weight
        if self.ignored_class is not None:
            # Either may have a last axis that the other lacks.
            weights = weights.T * (labels != self.ignored_class).T
        total = float(weights.sum(dtype=float))
        return total if 0 < total < math.inf else 0.0


def _loss_of(model: keras.Model, output: str | None) -> Any:
    loss = getattr(model, "loss", None)
    if isinstance(loss, Mapping) and output in loss:
        loss = loss[output]
    losses = keras.tree.flatten(loss)
    loss = losses[0] if len(losses) == 1 else None
    return loss.loss if isinstance(loss, GlobalLoss) else loss
