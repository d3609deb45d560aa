"""The kernels around the convolution, held to the portable path."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from keras_gdl import layers
from keras_gdl.ops.pooling.disks import disk_clusters
from keras_gdl.ops.spectral import blocks
from keras_gdl.ops.spectral.propagation import propagate
from tests.support import batch_of, random_graph, run_python


def draw(seed, dtype):
    """A batch with empty graphs, loops, repeated edges, ties and coincident points."""
    rng = np.random.default_rng(seed)
    sizes = [*rng.integers(0, 40, size=4), 0][: 1 + seed % 5]
    graphs = [random_graph(rng, n, n * rng.integers(6)) for n in sizes]
    batch = dict(batch_of(*graphs))
    count, signals = sum(sizes), [(), (2,)][seed % 2]
    batch["x"] = rng.integers(-3, 4, (*signals, count, [1, 5, 70][seed % 3])) / 2
    batch["positions"] = rng.integers(-9, 9, (count, 3)) * rng.choice(
        [1, 0.37], (count, 1)
    )
    batch["weights"] = rng.integers(0, 4, len(batch["edges"])) * rng.uniform(1, 2)
    for name in ("x", "positions", "weights"):
        batch[name] = tf.constant(batch[name], dtype)
    return batch


def everything(batch, seed):
    x, positions, weights = batch["x"], batch["positions"], batch["weights"]
    edges, ids, sizes = batch["edges"], batch["graph_ids"], batch["graph_sizes"]
    kind = {"dtype": x.dtype.name}
    options = {"scale": ["graph", "node", 2.1][seed % 3], "flip": seed % 2 == 1, **kind}
    some_ids = ids if seed % 4 else None
    graclus = layers.GraclusClusters(1 + seed % 3, **kind)
    clusters = graclus(x, edges, weights if seed % 2 else None, ids)
    voxels = layers.VoxelClusters([0.004, 3, 7], [None, 0.5][seed % 2], **kind)
    disks = disk_clusters(
        positions, edges.astype("int64"), ids.astype("int64"), None, 1.7
    )
    results = {
        "cartesian": layers.Cartesian(**options)(positions, edges, some_ids),
        "distance": layers.Distance(options["scale"], **kind)(
            positions, edges, some_ids
        ),
        "polar": layers.Polar(**options)(positions[:, :2], edges, some_ids),
        "spherical": layers.Spherical(**options)(positions, edges, some_ids),
        "graclus": clusters,
        "one graph": graclus(x, edges, weights),
        "voxels": voxels(positions, some_ids),
        **dict(zip(("disks", "centres", "priorities"), disks, strict=True)),
        "propagated": propagate(positions, *edges.T.astype("int64"), weights),
        "interpolated": layers.Interpolation(1 + seed % 4, **kind)(
            x, positions, positions[::2] + 0.123, ids, ids[::2]
        ),
        **layers.CoarseGraph(**kind)(clusters, edges, weights, ids, sizes),
    }
    for way in ("sum", "mean", "max"):
        results[f"cluster {way}"] = layers.ClusterPooling(way, **kind)(x, clusters)
        results[f"graph {way}"] = layers.GlobalGraphPooling(way, **kind)(x, sizes)
    return results


def with_derivatives(batch, seed):
    floats = [batch[name] for name in ("x", "positions", "weights")]
    with tf.GradientTape() as outer:
        outer.watch(floats)
        with tf.GradientTape() as inner:
            inner.watch(floats)
            results = everything(batch, seed)
            real = [r for r in results.values() if r.dtype.is_floating]
            loss = sum(tf.reduce_sum(tf.sin(r + 0.3)) for r in real)
        first = inner.gradient(loss, floats)
        norm = sum(tf.reduce_sum(tf.square(g)) for g in first)
    second = outer.gradient(norm, floats)
    return results, [*first, *second]


@pytest.mark.parametrize("seed", range(12))
def test_results_and_two_derivatives_equal_the_portable_ones(seed, monkeypatch):
    dtype, tolerance = ("float64", 1e-11) if seed < 9 else ("float32", 2e-5)
    batch = draw(seed, dtype)
    results, derivatives = with_derivatives(batch, seed)
    monkeypatch.setenv("KERAS_GDL_KERNELS", "portable")
    expected, expected_derivatives = with_derivatives(batch, seed)
    for name, result in results.items():
        assert result.dtype == expected[name].dtype, name
        assert_allclose(result, expected[name], 0, tolerance, err_msg=name, strict=True)
    for result, wanted in zip(derivatives, expected_derivatives, strict=True):
        assert_allclose(result, wanted, 0, tolerance * np.abs(wanted).max(initial=1))


def test_nan_spreads_as_on_the_portable_path(monkeypatch):
    batch = draw(3, "float32")
    x, positions = batch["x"].numpy(), batch["positions"].numpy()
    x[..., ::7, :], positions[-1, 1] = np.nan, np.nan
    pooling, cartesian = layers.GlobalGraphPooling("max"), layers.Cartesian("node")

    def run():
        sizes = np.diff([0, 1, 4, 9, len(positions)])
        return pooling(x, sizes), cartesian(positions, batch["edges"])

    results = run()
    monkeypatch.setenv("KERAS_GDL_KERNELS", "portable")
    for result, expected in zip(results, run(), strict=True):
        assert 0 < np.isnan(result).mean() < 1
        assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sizes": [2, 2]}, "must add up to the number of nodes"),
        ({"sizes": [-1, 4]}, "Row 0 of `graph_sizes` is -1"),
        ({"mass": [1.0]}, "`mass` must have one row for each node"),
        ({"left": [1.0, 2.0, 3.0]}, "`left` must have shape"),
        ({"other": np.ones((1, 2, 2), "float32")}, "`(right|blocks)` must have shape"),
    ],
)
def test_the_products_of_blocks_check_their_own_operands(change, message):
    for product, other in (blocks.project, (3, 4)), (blocks.expand, (2, 2, 4)):
        given = {"left": tf.ones((3, 2)), "other": tf.ones(other), "sizes": [1, 2]}
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            product(*(given | change).values())


def test_a_trace_holds_the_ops_only_on_the_native_path(kernels):
    batch = draw(1, "float32")
    traced = tf.function(lambda: everything(batch, 1)).get_concrete_function()
    ours = {op.type for op in traced.graph.get_operations() if "KerasGdl" in op.type}
    assert len(ours) == {"native": 13, "portable": 0}[kernels]


def test_a_saved_model_holds_none_of_the_ops(tmp_path):
    batch, module = draw(1, "float32"), tf.Module()
    module.run = tf.function(lambda: everything(batch, 1), input_signature=[])
    tf.saved_model.save(module, tmp_path)
    saved = (tmp_path / "saved_model.pb").read_bytes()
    assert b"UnsortedSegmentSum" in saved and b"KerasGdl" not in saved


@pytest.mark.parametrize(
    "call",
    [
        lambda x, edges, ids: gdl.layers.Cartesian()(x, edges, ids),
        lambda x, edges, ids: gdl.layers.DegreeCoordinates()(x, edges, ids),
        lambda x, edges, ids: gdl.layers.GraclusClusters()(x, edges, None, ids),
        lambda x, edges, ids: gdl.layers.VoxelClusters(1.0)(x, ids),
    ],
)
def test_a_huge_graph_id_is_refused_and_a_large_one_changes_nothing(call, kernels):
    x, edges = np.eye(2, dtype="float32"), np.array([[0, 1]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="`graph_ids` is 2000000"):
        call(x, edges, np.full(2, 2 * 10**9))
    assert_array_equal(call(x, edges, np.full(2, 10**6)), call(x, edges, np.full(2, 0)))


def test_the_bits_of_the_blocks_do_not_depend_on_the_number_of_threads():
    program = """
import hashlib, sys
import numpy as np, tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
from keras_gdl.ops.spectral import blocks

left, right = np.random.default_rng(0).standard_normal((2, 2600, 150), "float32")
sums = blocks.project(left, right, [2500, 100], left[:, 0])
print(hashlib.sha256(blocks.expand(left, sums, [2500, 100]).numpy()).hexdigest())
"""
    one, five = (run_python("-c", program, threads) for threads in (1, 5))
    assert one == five and len(one.strip()) == 64
