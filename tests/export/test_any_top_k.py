"""Flat files on a `TopK` that takes every freedom that the CUDA provider's takes."""

import keras
import numpy as np
import onnx
import tensorflow as tf
from numpy.testing import assert_array_equal
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from keras_gdl.ops.geometry import neighbours
from tests import models
from tests.export.models import assert_agree
from tests.support import batch_of, exported


class TopK(OpRun):
    """Fills up a row with spare slots that have no index, and shuffles the ties."""

    def _run(self, x, k, axis=-1, largest=1, sorted=1):
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        spare = np.full((*x.shape[:-1], 50), limits.min if largest else limits.max)
        keys = np.concatenate([x, spare.astype(x.dtype)], axis=-1)
        mixed = np.random.default_rng(0).permutation(keys.shape[-1])
        order = mixed[np.argsort(keys[..., mixed], axis=-1, kind="stable")]
        order = (order[..., ::-1] if largest else order)[..., : k[0]]
        return np.take_along_axis(keys, order, -1), np.where(
            order < x.shape[-1], order, 1
        )


def evaluated(model, batch, folder):
    served = exported(model, folder)
    evaluator = ReferenceEvaluator(onnx.load(served.path), new_ops=[TopK])
    results = evaluator.run(None, {name: batch[name] for name in served.inputs})
    return dict(zip(served.outputs, results, strict=True))


def test_a_u_net_gives_the_results_of_keras(tmp_path):
    model = models.u_net()
    batch = batch_of(models.weighted_graph(np.random.default_rng(0), 60, 300))
    assert_agree(evaluated(model, batch, tmp_path), model(batch))


def test_the_lowest_column_wins_a_tie_in_a_search(tmp_path):
    scores = -np.random.default_rng(0).integers(25, size=(50, 40)).astype("float32")
    x = keras.Input((40,), name="scores")
    choose = keras.layers.Lambda(
        lambda x: neighbours.largest(x, tf.constant(7, tf.int64))[1], (7,)
    )
    found = evaluated(keras.Model(x, choose(x)), {"scores": scores}, tmp_path)
    assert_array_equal(found["output"], np.argsort(-scores, stable=True)[:, :7])
