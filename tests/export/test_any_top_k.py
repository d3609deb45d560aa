"""Flat files on a `TopK` that takes every freedom that the CUDA provider's takes."""

import keras
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from keras_gdl import layers
from tests import clouds, networks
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
    model = networks.u_net()
    batch = batch_of(networks.weighted_graph(np.random.default_rng(0), 60, 300))
    assert_agree(evaluated(model, batch, tmp_path), model(batch))


@pytest.mark.parametrize("axes", [3, 64])
def test_the_lowest_index_wins_a_tie_in_a_search(axes, tmp_path):
    batch = clouds.draw("lattice", ([300, 0, 3], []), axes, is_shuffled=True)
    x = keras.Input((axes,), name="positions")
    ids = keras.Input((), dtype="int64", name="graph_ids")
    model = keras.Model([x, ids], layers.NearestEdges(6)(x, ids))
    expected = clouds.nearest_edges(6, None, batch["positions"], batch["graph_ids"])
    assert_array_equal(evaluated(model, batch, tmp_path)["output"], expected)
