"""Matrix products graph by graph, on the rows of a batch.

`project` and `expand` are each other's gradients, and have kernels for the CPU. In
stock ops, large graphs take a loop over slices, which copies nothing. Small graphs, XLA
and exported files take one batched product over tiles. Every way, memory is linear in
the batch, however uneven its graphs are.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import tensorflow as tf

from keras_gdl.ops import segments, tracing
from keras_gdl.ops.operation import operation
from keras_gdl.ops.tensors import size_of

Product: TypeAlias = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]

# From this mean size of a graph on, a turn of the loop costs less than the copies.
_ROWS_FOR_LOOP = 200
# A mean graph fills this many tiles, unless they would then have too few rows.
_TILES_PER_GRAPH, _LEAST_ROWS = 4, 32
# A stock product adds its terms in float32. So a graph beyond the first size takes the
# tiles, whose results add up accurately, and those have at most the second.
LONG_PRODUCT, _MOST_ROWS = 2**14, 256


@operation("ProjectBlocks", is_exported=False)
def project(
    left: tf.Tensor,
    right: tf.Tensor,
    graph_sizes: tf.Tensor,
    mass: tf.Tensor | None = None,
) -> tf.Tensor:
    """`[G, a, b]`: each graph's `leftᵀ diag(mass) right`, of `[N, a]` and `[N, b]`."""
    return _project(left, segments.weighted(right, mass), graph_sizes)


@operation("ExpandBlocks", is_exported=False)
def expand(
    left: tf.Tensor,
    blocks: tf.Tensor,
    graph_sizes: tf.Tensor,
    mass: tf.Tensor | None = None,
) -> tf.Tensor:
    """`[N, b]`: each row of `[N, a]`, times its graph's `[a, b]` block and its mass."""
    return segments.weighted(_expand(left, blocks, graph_sizes), mass)


@project.gradients
def _project_gradients(op: tf.Operation, upstream: tf.Tensor) -> dict[str, Any]:
    left, right, sizes, *mass = op.inputs
    return {
        "left": lambda: expand(right, tf.transpose(upstream, [0, 2, 1]), sizes, *mass),
        "right": lambda: expand(left, upstream, sizes, *mass),
        "mass": lambda: tf.reduce_sum(right * expand(left, upstream, sizes), 1),
    }


@expand.gradients
def _expand_gradients(op: tf.Operation, upstream: tf.Tensor) -> dict[str, Any]:
    left, blocks, sizes, *mass = op.inputs
    return {
        "left": lambda: expand(upstream, tf.transpose(blocks, [0, 2, 1]), sizes, *mass),
        "blocks": lambda: project(left, upstream, sizes, *mass),
        "mass": lambda: tf.reduce_sum(upstream * expand(left, blocks, sizes), 1),
    }


def _project(left: tf.Tensor, right: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    if tracing.for_export() or tracing.for_xla():
        return _project_tiles(left, right, sizes)

    @tf.custom_gradient
    def product(left: tf.Tensor, right: tf.Tensor) -> Any:
        def gradients(upstream: tf.Tensor) -> Any:
            transposed = tf.transpose(upstream, [0, 2, 1])
            return _expand(right, transposed, sizes), _expand(left, upstream, sizes)

        result = _faster(_project_loop, _project_tiles, left.dtype)(left, right, sizes)
        shape = [sizes.shape[0], left.shape[1], right.shape[1]]
        return tf.ensure_shape(result, shape), gradients

    return product(left, right)


def _expand(left: tf.Tensor, blocks: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    if tracing.for_export() or tracing.for_xla():
        return _expand_tiles(left, blocks, sizes)

    @tf.custom_gradient
    def product(left: tf.Tensor, blocks: tf.Tensor) -> Any:
        def gradients(upstream: tf.Tensor) -> Any:
            upstream = tf.convert_to_tensor(upstream)
            transposed = tf.transpose(blocks, [0, 2, 1])
            return _expand(upstream, transposed, sizes), _project(left, upstream, sizes)

        result = _faster(_expand_loop, _expand_tiles, left.dtype)(left, blocks, sizes)
        return tf.ensure_shape(result, [left.shape[0], blocks.shape[2]]), gradients

    return product(left, blocks)


@functools.cache
def _faster(loop: Product, tiles: Product, dtype: tf.DType) -> Product:
    """One traced function for all shapes, which chooses by the sizes of each batch."""

    def product(left: tf.Tensor, right: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        return tf.cond(
            (size_of(left) > _ROWS_FOR_LOOP * size_of(sizes))
            & tf.reduce_all(sizes <= LONG_PRODUCT),
            lambda: loop(left, right, sizes),
            lambda: tiles(left, right, sizes),
        )

    ranks = 2, 2 if loop is _project_loop else 3
    signature = [tf.TensorSpec([None] * rank, dtype) for rank in ranks]
    signature.append(tf.TensorSpec([None], tf.int64))
    return tf.function(product, input_signature=signature, autograph=False)


def _project_loop(left: tf.Tensor, right: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    def one_graph(_: tf.Tensor, rows: slice) -> tf.Tensor:
        return tf.matmul(left[rows], right[rows], transpose_a=True)

    return _for_each_graph(one_graph, sizes, left.dtype).stack()


def _expand_loop(left: tf.Tensor, blocks: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    def one_graph(graph: tf.Tensor, rows: slice) -> tf.Tensor:
        return tf.matmul(left[rows], blocks[graph])

    return _for_each_graph(one_graph, sizes, left.dtype).concat()


def _for_each_graph(
    function: Callable[[tf.Tensor, slice], tf.Tensor], sizes: tf.Tensor, dtype: tf.DType
) -> tf.TensorArray:
    count, ends = tf.size(sizes), tf.cumsum(sizes)
    starts = ends - sizes

    def step(graph: tf.Tensor, results: tf.TensorArray) -> Any:
        result = function(graph, slice(starts[graph], ends[graph]))
        return graph + 1, results.write(graph, result)

    empty = tf.TensorArray(dtype, count, infer_shape=False, element_shape=[None, None])
    return tf.while_loop(lambda graph, _: graph < count, step, (0, empty))[1]


class _Tiles(NamedTuple):
    """Each graph fills whole tiles of one height, and zeros fill up its last one.

    The shapes follow from the numbers of rows and graphs alone, as XLA needs.
    """

    graphs: tf.Tensor  # [tiles] each tile's graph.
    rows: tf.Tensor  # [tiles, height] the row in each place, or N for zeros.
    places: tf.Tensor  # [N] each row's place, in all tiles laid end to end.

    @classmethod
    def of(cls, rows: tf.Tensor, sizes: tf.Tensor) -> Self:
        total, count = (tf.cast(size_of(x), tf.int64) for x in (rows, sizes))
        mean = total // tf.maximum(count, 1) + 1
        height = tf.maximum(mean // _TILES_PER_GRAPH, tf.minimum(mean, _LEAST_ROWS))
        height = tf.minimum(height, _MOST_ROWS)
        tiles, needed = total // height + count, (sizes + height - 1) // height
        shifts = (tf.cumsum(needed) - needed) * height - (tf.cumsum(sizes) - sizes)
        numbers = tf.range(total, dtype=tf.int64)
        places = numbers + tf.gather(shifts, segments.segments_of_sizes(sizes, total))
        filled = segments.segment_sum(numbers - total, places, tiles * height) + total
        # The tiles that are left over go to the last graph.
        graphs = tf.minimum(segments.segments_of_sizes(needed, tiles), count - 1)
        return cls(graphs, tf.reshape(filled, [tiles, height]), places)

    def fill(self, values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.pad(values, [[0, 1], [0, 0]]), self.rows)


def _project_tiles(left: tf.Tensor, right: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    tiles = _Tiles.of(left, sizes)
    parts = tf.matmul(tiles.fill(left), tiles.fill(right), transpose_a=True)
    return segments.segment_sum(parts, tiles.graphs, size_of(sizes))


def _expand_tiles(left: tf.Tensor, blocks: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    tiles = _Tiles.of(left, sizes)
    parts = tf.matmul(tiles.fill(left), segments.gather(blocks, tiles.graphs))
    places = size_of(tiles.rows) * size_of(tiles.rows, 1)
    parts = tf.reshape(parts, [places, size_of(blocks, 2)])
    return segments.gather(parts, tiles.places)
