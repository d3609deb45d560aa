"""The loss over a batch that is spread unevenly over replicas."""

from typing import Any, Self

import keras
import tensorflow as tf

from keras_gdl import internals


@keras.saving.register_keras_serializable(package="keras_gdl")
class GlobalLoss(keras.losses.Loss):
    """Averages a loss over the rows of all replicas together, as one device would.

    Keras averages each replica's mean, which overweights a replica with few nodes or
    graphs. Without `tf.distribute`, this is the loss itself.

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
        is_object = isinstance(self.loss, keras.losses.Loss)
        local = (self.loss if is_object else super().__call__)(
            y_true, y_pred, sample_weight
        )
        context = tf.distribute.get_replica_context()
        replicas = context.num_replicas_in_sync if context else 1
        if replicas == 1 or self.reduction in ("none", None):
            return local
        # Keras leaves the losses of no rows unreduced.
        share = tf.reduce_sum(local)
        if self.reduction != "sum":
            # Keras has divided this replica's sum by its count, and by `replicas`.
            count = self._count(y_true, y_pred, sample_weight)
            total = context.all_reduce("sum", count)
            share *= tf.math.divide_no_nan(replicas * count, total)
        # The gradients are added up, so each is that of the replica's share. The logs
        # are averaged, so each value is the same.
        mean = context.all_reduce("sum", tf.stop_gradient(share)) / replicas
        return mean + (share - tf.stop_gradient(share))

    def _count(self, y_true: Any, y_pred: Any, sample_weight: Any) -> tf.Tensor:
        """What Keras divides the sum of the weighted losses by."""
        losses = self.call(tf.cast(y_true, self.dtype), tf.cast(y_pred, self.dtype))
        masks = [internals.mask_of(x) for x in (y_pred, losses)]
        weights = sample_weight if self.reduction == "mean_with_sample_weight" else None
        factors = [tf.cast(x, self.dtype) for x in (*masks, weights) if x is not None]
        count = factors[0] if factors else tf.ones_like(losses)
        for factor in factors[1:]:
            # Sample weights may have a last axis of size 1, or lack one.
            count = tf.transpose(tf.transpose(count) * tf.transpose(factor))
        return tf.stop_gradient(tf.reduce_sum(count))

    def get_config(self) -> dict[str, Any]:
        return {"loss": keras.losses.serialize(self.loss)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.losses.deserialize(config["loss"]))


def _with_last_axis(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    lacks_it = like.shape.rank == values.shape.rank + 1 and like.shape[-1] == 1
    return values[..., None] if lacks_it else values
