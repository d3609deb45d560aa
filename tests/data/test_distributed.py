import contextlib
import json
import re
import signal
import socket

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import keras_gdl as gdl
from tests.support import ROOT, finish, random_graph, start_python

[WORKER] = re.findall(
    r"```py\n(.*?)```", (ROOT / "docs/distributed.md").read_text(), re.S
)

# Runs the worker. The victim dies at one of its steps or its calls of fsync, by number.
DOOMED = """
import itertools, os, runpy, signal, keras
def count(*_, **__):
    is_victim = '"index": {victim}' in os.environ["TF_CONFIG"]
    if is_victim and next(moments) == {moment}:
        os.kill(os.getpid(), signal.SIGKILL)
moments = itertools.count()
{where} = count
runpy.run_path("worker.py")
"""

# Runs the worker, predicts, and then gives each worker a seed of its own.
THOROUGH = """
import runpy, pytest
globals().update(runpy.run_path("worker.py"))
index = strategy.cluster_resolver.task_id
np.savez(f"predicted{index}", **model.predict(batches, verbose=0))
assert np.isfinite(model.evaluate(batches, verbose=0)).all()
dataset = gdl.GraphDataset([gdl.Graph([])] * 9, shuffle=True, seed=index)
with pytest.raises(ValueError, match="same graphs, `batch_size` and `seed`"):
    dataset.distribute(strategy)
"""


@contextlib.contextmanager
def two_workers(program, folder):
    with socket.socket() as first, socket.socket() as second:
        for free in (first, second):
            free.bind(("127.0.0.1", 0))
        cluster = [f"127.0.0.1:{free.getsockname()[1]}" for free in (first, second)]
    workers = [
        start_python(
            *("-c", program),
            cwd=folder,
            PYTHONPATH=ROOT,
            TMPDIR=folder,
            no_proxy="127.0.0.1",
            CUDA_VISIBLE_DEVICES="",
            TF_CONFIG=json.dumps(
                {"cluster": {"worker": cluster}, "task": {"type": "worker", "index": i}}
            ),
        )
        for i in range(2)
    ]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def test_without_a_strategy_the_batches_are_the_plain_ones_epoch_by_epoch():
    graphs = [random_graph(np.random.default_rng(0), n, n) for n in range(7)]
    plain, other = (
        gdl.GraphDataset(graphs, range(7), batch_size=3, shuffle=True, seed=0)
        for _ in range(2)
    )
    batches = other.distribute(tf.distribute.get_strategy())
    assert batches.element_spec[0]["edges"] == tf.TensorSpec((None, 2), tf.int64)
    for _ in range(2):
        keras.tree.map_structure(assert_array_equal, list(batches), list(plain))
        plain.on_epoch_end()
    with pytest.raises(TypeError, match=r"Strategy\. Received: str"):
        plain.distribute("mirrored")


def test_set_epoch_lets_one_device_resume(tmp_path):
    def fit(folder, stop=None):
        def begin(epoch, logs):
            if epoch == stop:
                raise KeyboardInterrupt
            train.set_epoch(epoch)

        keras.utils.set_random_seed(0)
        graphs = [gdl.Graph([], [n / 9]) for n in range(9)]
        train = gdl.GraphDataset(graphs, range(9), batch_size=2, shuffle=True)
        inputs = train.inputs()
        model = keras.Model(inputs, keras.layers.Dense(1)(inputs["nodes"]))
        model.compile(keras.optimizers.SGD(0.1, momentum=0.5), "mse")
        backup = keras.callbacks.BackupAndRestore(tmp_path / folder)
        callbacks = [backup, keras.callbacks.LambdaCallback(begin)]
        model.fit(train, epochs=3, shuffle=False, callbacks=callbacks, verbose=0)
        return model

    with pytest.raises(KeyboardInterrupt):
        fit("broken", stop=2)
    resumed, unbroken = fit("broken"), fit("unbroken")
    assert resumed.history.epoch == [2]
    keras.tree.map_structure(
        assert_array_equal, resumed.get_weights(), unbroken.get_weights()
    )


def test_two_workers_resume_after_kills_and_reach_the_weights_of_one_device(tmp_path):
    page = {"gdl": gdl, "keras": keras, "np": np}
    exec(WORKER[WORKER.index("def load_data") : WORKER.index("keras.utils.set_")], page)
    train = page["load_data"]()
    model = page["build_model"](train.inputs())
    model.compile("adam", {"side": "sparse_categorical_crossentropy", "size": "mse"})
    callback = keras.callbacks.LambdaCallback(lambda epoch, _: train.set_epoch(epoch))
    run = model.fit(train, epochs=4, shuffle=False, callbacks=[callback], verbose=0)

    (tmp_path / "worker.py").write_text(WORKER)
    # The second worker dies at a random step of the second or third epoch. Then the
    # chief dies between writing a backup and putting it in place.
    step = np.random.default_rng(0).integers(4, 9)
    for victim, where, moment in [
        (1, "keras.callbacks.History.on_train_batch_end", step),
        (0, "os.fsync", 0),
    ]:
        program = DOOMED.format(victim=victim, where=where, moment=moment)
        with two_workers(program, tmp_path) as workers:
            finish(workers[victim], -signal.SIGKILL)
    with two_workers(THOROUGH, tmp_path) as workers:
        printed = [finish(worker)[0] for worker in workers]
    done = step // len(train)
    for output in printed:
        assert re.findall(r"Epoch (\d)/4", output) == list("1234"[done:])
        logged = [float(loss) for loss in re.findall(r" loss: (\S+)", output)]
        assert_allclose(logged, run.history["loss"][done:], atol=1e-4)
    assert not (tmp_path / "backup").exists()
    trained = keras.saving.load_model(tmp_path / "model.keras")
    for ours, theirs in zip(trained.get_weights(), model.get_weights(), strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=1e-5)
    expected = model.predict(train, verbose=0)
    for index in range(2):
        with np.load(tmp_path / f"predicted{index}.npz") as predicted:
            for name in ("side", "size"):
                assert_allclose(predicted[name], expected[name], rtol=0, atol=1e-5)


# Each worker's CPU stands in for its GPU.
SELF_CHECK = """
import tensorflow as tf
from keras_gdl.ops.spline import gpu, self_check
from keras_gdl.runtime import library, paths
strategy = tf.distribute.MultiWorkerMirroredStrategy()
devices = tf.config.list_logical_devices("CPU")
tf.config.list_logical_devices = lambda _: devices
gpu.load, self_check.TYPES = library.load, ["float16"]
with strategy.scope():
    print(len(devices), paths.gpus(), gpu.obstacle())
# Neither may leave before the other is done.
strategy.reduce("sum", strategy.run(lambda: tf.ones([])), None)
"""


def test_each_worker_checks_its_own_devices_alone(tmp_path):
    with two_workers(SELF_CHECK, tmp_path) as workers:
        for task, worker in enumerate(workers):
            own = f"/job:worker/replica:0/task:{task}/device:CPU:0"
            assert finish(worker)[0].endswith(f"2 {[own]} None\n")
