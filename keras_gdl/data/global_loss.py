"""The loss over a batch that is spread unevenly over replicas."""

import functools
from typing import Any, Self

import keras
import tensorflow as tf

from keras_gdl.internals.layers import mask_of


@keras.saving.register_keras_serializable(package="keras_gdl")
class GlobalLoss(keras.losses.Loss):
    """Averages a loss over the rows of all replicas together, as one device would.

    Keras averages each replica's mean, which overweights a replica with few nodes or
    graphs. `fit` and `evaluate` on a distributed dataset do this for any loss, so only
    a loop of your own needs it. Without `tf.distribute`, this is the loss itself.

    Args:
        loss: A Keras loss, or its name or function.

    Example:

    >>> float(gdl.GlobalLoss("mse")(np.zeros((2, 1)), np.array([[1.0], [3.0]])))
    5.0
    """

    def __init__(self, loss: Any) -> None:
        self.loss = keras.losses.get(loss) if isinstance(loss, str) else loss
        if not callable(self.loss) or isinstance(self.loss, type | GlobalLoss):
            raise ValueError(
                "`loss` must be one Keras loss object, name or function. For several "
                f"outputs, wrap each loss. Received: {loss!r}."
            )
        names = ("name", "reduction", "dtype")
        super().__init__(
            **{n: getattr(self.loss, n) for n in names if hasattr(self.loss, n)}
        )

    def call(self, y_true: Any, y_pred: Any) -> tf.Tensor:
        if isinstance(self.loss, keras.losses.Loss):
            return self.loss.call(y_true, y_pred)
        # As `compile` does for a function: `[N]` and `[N, 1]` would broadcast to N × N.
        y_true = _with_last_axis(y_true, like=y_pred)
        return self.loss(y_true, _with_last_axis(y_pred, like=y_true))

    def __call__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None
    ) -> tf.Tensor:
        return self.with_count(y_true, y_pred, sample_weight)[0]

    @tf.autograph.experimental.do_not_convert
    def with_count(self, *tensors: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The loss, and this replica's part of what its sum was divided by."""
        own = self.loss if isinstance(self.loss, keras.losses.Loss) else self
        # A twin shows the losses of the rows, without computing them a second time.
        twin, seen = object.__new__(type(own)), []

        def call(*arguments: Any) -> Any:
            seen.append(own.call(*arguments))
            return seen[-1]

        twin.__dict__.update(vars(own), call=call)
        compute = twin
        if own is self:
            compute = functools.partial(keras.losses.Loss.__call__, twin)
        local = compute(*tensors)
        count, is_by_row = self._count(seen[-1] if seen else None, *tensors[1:])
        context = tf.distribute.get_replica_context()
        replicas = context.num_replicas_in_sync if context else 1
        if replicas == 1 or self.reduction in ("none", None):
            return local, count
        if not is_by_row:
            # A loss that reduces by itself may be no mean at all, so it gets all rows.
            whole = [x if x is None else context.all_gather(x, 0) for x in tensors]
            return compute(*whole) / replicas, count
        # Keras leaves the losses of no rows unreduced.
        share = tf.reduce_sum(local)
        if self.reduction != "sum":
            # Keras has divided this replica's sum by its count, and by `replicas`.
            total = context.all_reduce("sum", count)
            share *= tf.math.divide_no_nan(replicas * count, total)
        # The gradients are added up, so each is that of the replica's share. The logs
        # are averaged, so each value is the same.
        mean = context.all_reduce("sum", tf.stop_gradient(share)) / replicas
        return mean + (share - tf.stop_gradient(share)), count

    def _count(self, losses: Any, y_pred: Any, weights: Any) -> tuple[tf.Tensor, bool]:
        """What Keras divides the losses' sum by, and whether there are several."""
        if not len(getattr(losses, "shape", ())):
            shape = tf.shape(keras.tree.flatten(y_pred)[0])
            return tf.cast(tf.reduce_prod(shape[:1]), self.dtype), False
        masks = [mask_of(x) for x in (y_pred, losses)]
        weights = weights if self.reduction == "mean_with_sample_weight" else None
        factors = [tf.cast(x, self.dtype) for x in (*masks, weights) if x is not None]
        if not factors:
            return tf.cast(tf.size(losses), self.dtype), True
        count = factors[0]
        for factor in factors[1:]:
            # Sample weights may have a last axis of size 1, or lack one.
            count = tf.transpose(tf.transpose(count) * tf.transpose(factor))
        return tf.stop_gradient(tf.reduce_sum(count)), True

    def get_config(self) -> dict[str, Any]:
        return {"loss": keras.losses.serialize(self.loss)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.losses.deserialize(config["loss"]))


def _with_last_axis(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    lacks_it = like.shape.rank == values.shape.rank + 1 and like.shape[-1] == 1
    return values[..., None] if lacks_it else values
