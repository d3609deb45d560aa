import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from tests.ops.spline import reference
from tests.ops.spline.problems import FLOATS, output_and_gradients, random_problem
from tests.support import reference_cases, run_python

CASES = reference_cases("spline_conv")
OPTIONS = ("kernel_size", "degree", "closed", "aggregation")
RAMP = np.array([10.0, 20.0, 30.0]).reshape(3, 1, 1)


def ramp(u=0.25, nodes=(1, 2), edges=((0, 1),), **options):
    edges = np.array(edges, np.int64).reshape(-1, 2)
    return {
        "nodes": np.array(nodes, float)[:, None],
        "edges": edges,
        "pseudo": np.broadcast_to(np.array(u, float), len(edges)),
        "kernel": RAMP,
        "kernel_size": 3,
        "aggregation": "sum",
        **options,
    }


def solve(problem, dtype="float64"):
    results = output_and_gradients(problem, np.ones_like(problem["nodes"]), dtype)
    return {name: array.ravel().tolist() for name, array in results.items()}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch_geometric(name, kernels):
    case = CASES[name]
    problem = {key: case[key] for key in (*FLOATS, "edges")}
    problem.update({key: case[key].tolist() for key in OPTIONS})
    results = output_and_gradients(problem, case["upstream"])
    assert_allclose(results["output"], case["output"], rtol=0, atol=1e-9)
    for key in FLOATS:
        assert_allclose(results[key], case[f"grad_{key}"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_native_portable_and_numpy_agree(seed, monkeypatch):
    problem = random_problem(seed)
    native = output_and_gradients(problem)
    single = output_and_gradients(problem, dtype="float32")
    monkeypatch.setenv("KERAS_GDL_KERNELS", "portable")
    portable = output_and_gradients(problem)
    assert_allclose(native["output"], reference.spline_conv(**problem), atol=1e-10)
    for name, expected in portable.items():
        assert_allclose(native[name], expected, rtol=0, atol=1e-9, err_msg=name)
    # In float32, near ties may go to another edge and move a gradient with them.
    for name in ["output"] if problem["aggregation"] == "max" else portable:
        margin = 1e-5 * np.abs(portable[name]).max(initial=1)
        assert_allclose(single[name], portable[name], rtol=0, atol=margin, err_msg=name)


@pytest.mark.parametrize("seed", [1, 6, 8, 9])
def test_second_derivatives_match_finite_differences(seed, kernels):
    problem = random_problem(seed)
    assert len(problem["edges"])
    rng = np.random.default_rng(seed)
    direction = {name: rng.normal(size=problem[name].shape) for name in FLOATS}

    def penalty(step):
        floats = {k: tf.constant(problem[k] + step * direction[k]) for k in FLOATS}
        with tf.GradientTape() as outer:
            outer.watch(floats)
            with tf.GradientTape() as inner:
                inner.watch(floats)
                loss = tf.reduce_sum(
                    tf.sin(gdl.ops.spline_conv(**{**problem, **floats}))
                )
            value = sum(
                tf.reduce_sum(g**2) for g in inner.gradient(loss, floats).values()
            )
        return value, outer.gradient(value, floats)

    slope = sum(np.sum(g * direction[k]) for k, g in penalty(0)[1].items())
    assert_allclose(slope, (penalty(1e-7)[0] - penalty(-1e-7)[0]) / 2e-7, rtol=1e-5)


@pytest.mark.parametrize(
    ("u", "value", "slope"),
    [
        *[(u, 10, 0) for u in (-1e-7, -0.6, -np.inf)],
        *[(u, 30, 0) for u in (1.01, 1e30, np.inf)],
        *[(0, 10, 20), (0.25, 15, 20), (1, 30, 20)],
    ],
)
def test_an_open_axis_clamps(u, value, slope, kernels):
    results = solve(ramp(u), "float32")
    assert (results["output"], results["pseudo"]) == ([0, value], [slope])


@pytest.mark.parametrize("turns", [-3, -1, 1, 1000])
def test_a_closed_axis_wraps(turns, kernels):
    for u in (0, 0.25, 0.875):
        assert solve(ramp(u + turns, closed=True)) == solve(ramp(u, closed=True))
    assert solve(ramp(-1e-30, closed=True))["output"] == [0, 10]


@pytest.mark.parametrize("aggregation", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("u", "closed"), [(np.nan, False), (np.nan, True), (np.inf, True)]
)
def test_nan_reaches_only_its_target(u, closed, aggregation, kernels):
    edges = [(0, 1), (0, 1), (0, 1), (0, 2)]
    problem = ramp(
        [0, u, 0, 0], [1, 2, 3], edges, closed=closed, aggregation=aggregation
    )
    assert_array_equal(solve(problem)["output"], [0, np.nan, 10])


def test_gradients_of_one_edge(kernels):
    results = solve(ramp())
    assert (results["nodes"], results["kernel"]) == ([15, 0], [0.5, 0.5, 0])


@pytest.mark.parametrize("aggregation", ["sum", "mean", "max"])
def test_a_node_without_edges_gets_zero(aggregation, kernels):
    problem = ramp(nodes=[-1, 2, 3], aggregation=aggregation)
    assert solve(problem)["output"] == [0, -15, 0]
    empty = solve(ramp(nodes=[], edges=[], aggregation=aggregation))
    assert (empty["output"], empty["kernel"]) == ([], [0, 0, 0])


def test_a_tie_under_max_goes_to_the_first_edge(kernels):
    problem = ramp(0, [1, 1, 1], [(2, 0), (1, 0)], aggregation="max")
    assert solve(problem)["nodes"] == [0, 0, 10]


@pytest.mark.parametrize("graph_mode", [False, True])
@pytest.mark.parametrize(
    ("edge", "words"),
    [
        ((0, 2), "target 2"),
        ((2, 0), "source 2"),
        ((-1, 0), "source -1"),
        ((0, 2**32), "target 4294967296"),
    ],
)
def test_a_bad_edge_is_named(edge, words, graph_mode, kernels):
    problem = ramp(edges=[(0, 1), edge])

    def run(edges):
        return gdl.ops.spline_conv(**{**problem, "edges": edges})

    with pytest.raises(
        tf.errors.InvalidArgumentError, match=rf"Edge 1 has {words}.*\[0, 2\)"
    ):
        (tf.function(run) if graph_mode else run)(tf.constant(problem["edges"]))


@pytest.mark.parametrize("edge", [(0, 2), (2, 0), (-1, 0)])
@pytest.mark.parametrize("filters", [1, 2])
def test_xla_gives_the_value_or_nan_for_a_bad_edge(edge, filters):
    problem = ramp(kernel=RAMP.repeat(filters, 2))
    run = tf.function(
        lambda edges: gdl.ops.spline_conv(**{**problem, "edges": edges}),
        jit_compile=True,
    )
    assert run(tf.constant([(0, 1)]))[:, 0].numpy().tolist() == [0, 15]
    assert np.isnan(run(tf.constant([edge]))).any()


def test_rows_that_disagree_at_run_time_are_refused(kernels):
    run = tf.function(
        lambda pseudo: gdl.ops.spline_conv(
            **{**ramp(edges=[(0, 1)] * 2), "pseudo": pseudo}
        ),
        input_signature=[tf.TensorSpec([None], tf.float64)],
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"`pseudo` must have"):
        run([0.5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": np.zeros((2, 5), int)}, r"shape \(2, 5\).*transpose"),
        ({"edges": [[0.0, 1.0]]}, "integers.*Cast it"),
        ({"pseudo": [[0.1], [0.2]]}, r"\(2, 1\).*\(1, 2\)"),
        ({"pseudo": np.zeros((1, 6))}, "1 to 5 dimensions"),
        ({"kernel_size": 4}, r"\(4, 1, None\).*\(3, 1, 1\)"),
        ({"kernel_size": [3, 3]}, "one for each of the 1 dimensions"),
        ({"kernel_size": 2**25}, "at most 16,777,216 control points"),
        ({"degree": 3}, "must exceed `degree`"),
        ({"degree": 8}, "from 1 to 7"),
        ({"aggregation": "add"}, "'mean', 'sum', 'max'"),
        ({"nodes": [1.0, 2.0]}, r"\[num_nodes, channels\]"),
        ({"nodes": [[1], [2]]}, "must hold floats"),
    ],
)
def test_bad_arguments_are_explained(change, message):
    with pytest.raises(ValueError, match=message):
        gdl.ops.spline_conv(**{**ramp(), **change})


def test_a_sum_that_cancels_has_the_same_bits_each_time(kernels):
    sources = np.arange(30_000)
    problem = ramp(
        0, np.resize([1e7, 1, -1e7], 30_000), np.stack([sources, 0 * sources], 1)
    )
    assert len({solve(problem, "float32")["output"][0] for _ in range(20)}) == 1


def test_the_bits_do_not_depend_on_the_number_of_threads():
    program = """
import hashlib, sys
import numpy as np, tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
from tests.ops.spline.problems import output_and_gradients
rng = np.random.default_rng(0)
edges = rng.integers(3000, size=(60_000, 2)) * (rng.random((60_000, 2)) < 0.6)
for aggregation in ("mean", "max"):
    results = output_and_gradients(dict(
        nodes=rng.normal(size=(2, 3000, 9)), edges=edges,
        pseudo=rng.random((60_000, 2)),
        kernel=rng.normal(size=(16, 9, 20)), kernel_size=4, aggregation=aggregation,
    ), dtype="float32")
    print(hashlib.sha256(b"".join(map(bytes, results.values()))).hexdigest())
"""
    one, five = (run_python("-c", program, threads) for threads in (1, 5))
    assert one == five and len(one.split()) == 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_round_once(dtype, kernels):
    sources = np.arange(1000)
    problem = ramp(0, np.ones(1000), np.stack([sources, 0 * sources], 1))
    assert solve(problem, dtype)["output"][0] == float(tf.cast(10_000, dtype))

    problem = random_problem(1)
    problem.update(
        {k: tf.cast(problem[k], dtype).numpy().astype(float) for k in FLOATS}
    )
    upstream = np.ones((1,)) * np.ones_like(output_and_gradients(problem)["output"])
    exact = output_and_gradients(problem, upstream)
    for name, half in output_and_gradients(problem, upstream, dtype).items():
        assert half.dtype.name == dtype
        rounded = tf.cast(exact[name], dtype).numpy().astype(float)
        error = np.abs(half.astype(float) - exact[name]).max()
        assert error <= 2 * np.abs(rounded - exact[name]).max()


def test_autograph_has_nothing_to_report(caplog, kernels):
    def run(nodes, edges, pseudo):
        y = gdl.ops.spline_conv(nodes, edges, pseudo, np.ones((3, 1, 1)), 3)
        return layer(y, edges, pseudo), gdl.ops.spline_basis(pseudo, 3)

    layer = gdl.layers.SplineConv(1, 2)
    with caplog.at_level("WARNING", "tensorflow"):
        tf.function(run)(tf.ones((2, 1)), tf.constant([[0, 1]]), tf.constant([0.5]))
    assert "AutoGraph" not in caplog.text
