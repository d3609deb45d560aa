"""What a traced tensor is computed from."""

from collections.abc import Callable, Iterable

import tensorflow as tf

_READ_ONLY_SHAPES = ("OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike")


def ancestors(
    tensors: Iterable[tf.Tensor],
    goes_on: Callable[[tf.Tensor], bool] = lambda _: True,
) -> list[tf.Tensor]:
    """`tensors`, and all whose values reach them by way of tensors that `goes_on`."""
    found = list(tensors)
    seen = {tensor.ref() for tensor in found}
    for tensor in found:
        if tensor.op.type not in _READ_ONLY_SHAPES and goes_on(tensor):
            for earlier in tensor.op.inputs:
                if earlier.ref() not in seen:
                    seen.add(earlier.ref())
                    found.append(earlier)
    return found
