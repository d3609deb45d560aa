"""What TensorFlow knows of a trace, and tells through no public name."""

import tensorflow as tf


def is_tracing_for_xla() -> bool:
    return (
        not tf.executing_eagerly()
        and tf.__internal__.get_enclosing_xla_context() is not None
    )


def unwatched_inputs(op: tf.Operation) -> set[int]:
    """For a gradient function: the inputs whose gradients no tape asks for."""
    return set(getattr(op, "skip_input_indices", None) or ())
