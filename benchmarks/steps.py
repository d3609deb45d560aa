"""Forward passes and training steps of a layer, and of a stack of layers.

A step is the forward pass and the gradients for the nodes and the weights. Every call
starts from raw edges and coordinates, so it includes the planning.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

import keras_gdl as gdl
from benchmarks.workloads import STACK_DEPTH, Workload


@dataclasses.dataclass(frozen=True)
class Contender:
    forward: Callable[[], Any]
    step: Callable[[], Any] | None = None
    # A call that gives back the memory that others keep for the next.
    release: Callable[[], Any] | None = None


def spline_conv(work: Workload, *inputs: tf.Tensor) -> tf.Tensor:
    nodes, edges, pseudo, kernel = inputs
    return gdl.ops.spline_conv(
        *(nodes, edges, pseudo, kernel),
        *(work.kernel_size, work.degree, False, work.aggregation),
    )


def layer(
    work: Workload, convolve: Callable[..., tf.Tensor] | None = None
) -> Contender:
    """The bare convolution, as `convolve(nodes, edges, pseudo, kernel)` computes it."""
    arrays = (work.nodes, work.edges, work.pseudo, work.kernel)
    convolve = convolve or functools.partial(spline_conv, work)
    return _traced(convolve, arrays, work.upstream)


def stack(work: Workload, kind: Any = gdl.layers.SplineConv) -> Contender:
    """Layers with root, bias and ReLU, and as many filters as there are channels."""
    options = (work.kernel_size, work.degree, False, work.aggregation)
    layers = [
        kind(work.nodes.shape[-1], *options, activation="relu")
        for _ in range(STACK_DEPTH)
    ]
    for each in layers:
        each.build(work.nodes.shape, work.pseudo.shape)

    def forward(x: tf.Tensor, edges: tf.Tensor, pseudo: tf.Tensor) -> tf.Tensor:
        for each in layers:
            x = each(x, edges, pseudo)
        return x

    weights = [weight.value for each in layers for weight in each.weights]
    nodes = tf.constant(work.nodes)
    return _traced(forward, (nodes, work.edges, work.pseudo), nodes[::-1], weights)


def _traced(
    forward: Callable[..., tf.Tensor],
    arrays: Sequence[Any],
    upstream: Any,
    weights: Sequence[tf.Variable] = (),
) -> Contender:
    def step(upstream: tf.Tensor, *inputs: tf.Tensor) -> list[tf.Tensor]:
        nodes, _, _, *kernel = inputs
        with tf.GradientTape() as tape:
            tape.watch([nodes, *kernel])
            output = forward(*inputs)
        gradients = tape.gradient(output, [nodes, *kernel, *weights], upstream)
        return [output, *map(tf.convert_to_tensor, gradients)]

    # As arguments, not constants, which TensorFlow would fold and a plan remember.
    inputs = [tf.constant(array) for array in arrays]
    return Contender(
        functools.partial(tf.function(forward, autograph=False), *inputs),
        functools.partial(
            tf.function(step, autograph=False), tf.constant(upstream), *inputs
        ),
    )
