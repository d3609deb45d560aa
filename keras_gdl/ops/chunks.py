"""Works through many rows in a loop that ONNX has too, to bound the scratch memory."""

from collections.abc import Callable

import tensorflow as tf

from keras_gdl.ops.tensors import Size, size_of

# Values in a chunk's largest tensor: few enough to stay in the processor's cache.
CHUNK_SIZE = 2**20


def in_chunks(
    function: Callable[[tf.Tensor], tf.Tensor],
    count: Size,
    row_size: Size,
    dtype: tf.DType,
) -> tf.Tensor:
    """Joins the matrices `function(rows)` over parts of `range(count)`, count > 0.

    The function makes `row_size` values of scratch for each row. A Loop's outputs must
    have one shape, so a few copies of the last row may follow the result.
    """
    count = tf.cast(count, tf.int64)
    most = divide_up(CHUNK_SIZE, tf.maximum(tf.cast(row_size, tf.int64), 1))
    height = divide_up(count, divide_up(count, most))
    turns = divide_up(count, height)
    rows = tf.minimum(tf.range(turns * height, dtype=tf.int64), count - 1)
    chunks, turns = tf.reshape(rows, [turns, height]), tf.cast(turns, tf.int32)

    def turn(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, ...]:
        return index + 1, results.write(index, function(tf.gather(chunks, index)))

    start = (0, tf.TensorArray(dtype, turns))
    results = tf.while_loop(lambda index, _: index < turns, turn, start)[1].stack()
    return tf.reshape(results, [size_of(rows), results.shape[2] or -1])


def divide_up(values: Size, divisor: Size) -> tf.Tensor:
    """For values that aren't negative, which spares the correction of `//`."""
    dividends = tf.cast(values, tf.int64) + (divisor - 1)
    return tf.truncatediv(dividends, tf.cast(divisor, tf.int64))
