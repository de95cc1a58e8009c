"""A replay does the work of the eager call, or there is no forecast. No test here is of speed."""

import contextlib

import pytest
from beside_tensorflow import run_cases, with_tensorflow
from support import program

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.worker import Worker, WorkerError
from tfspeedup.environments.specs import resolve_environment
from tfspeedup.subjects.functions import function_subject

TRAINING = """
model = tf.keras.Sequential([tf.keras.layers.Dense(4), tf.keras.layers.Dropout(0.5)])
optimizer = tf.keras.optimizers.Adam(0.1)
def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(x[None] + 1, training=True) ** 2)
    if loss.numpy() >= 0:
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return float(loss)
"""
# Each program, with the number of paths that its calls take.
REPLAYED = {
    "a branch on a loss": (TRAINING, 1),
    "two paths": ("def step(x): return tf.exp(x) if x[0] > 3 else -x", 2),
    "random ops": ("def step(x): return x + tf.random.normal([3]) * tf.random.uniform([])", 1),
    "a Python number": ("def step(x): return x * float(x[0])", 1),
    "many small values": (
        "def step(x): return [float(tf.reduce_sum(x * float(x[0] + n))) for n in range(5)]",
        1,
    ),
    "a NumPy detour": ("def step(x): return tf.square(np.sort(np.asarray(x + 1)))", 1),
    "strings": ("def step(x): return tf.strings.split(tf.strings.as_string(x), '.')", 1),
    "sparse tensors": (
        "def step(x): return tf.sparse.reduce_sum(tf.sparse.from_dense(x + 1) * 2.0)",
        1,
    ),
    "a gradient through a tf.function": (
        """
        w = tf.Variable([1.0, 2.0, 3.0])
        inner = tf.function(lambda x: tf.reduce_sum(tf.sin(x * w)))
        def step(x):
            with tf.GradientTape() as tape:
                y = inner(x)
            w.assign_sub(tape.gradient(y, w))
            return tf.square(w).numpy()
        """,
        1,
    ),
    "draws in a tf.function": (
        "noisy = tf.function(lambda x: tf.random.normal([3]))\ndef step(x): return noisy(x) + x",
        1,
    ),
    "a table": (
        """
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5]), 0)
        def step(x): return table.lookup(tf.cast(x, tf.int32))
        """,
        1,
    ),
}
REFUSED = {
    "def step(x): return [row for row in tf.data.Dataset.from_tensors(x)]": "tf.data",
    "def step(x): return tf.Variable(x) + 1": "makes variables",
    "def step(x): return tf.py_function(np.sort, [x], tf.float32)": "calls Python",
    "def step(x): return 1": "no TensorFlow op",
    """
table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.0)
def step(x): table.insert(1, count := table.lookup(1) + 1); return count
    """: "other results",
}


def trial(session, environment, folder, source):
    subject = function_subject(program(folder, source), "inputs")
    measurement = Measurement.new(session, subject, [environment], "test", "check")
    arm = measurement.add_arm(environment, None, "replay")
    with contextlib.closing(Worker(measurement, arm)) as worker:
        worker.load()
        try:
            return worker.ask("start", first_pass=8, leave_out=[], alone=True)
        except WorkerError as error:
            return {"obstacle": error.failure.reason}


@pytest.mark.parametrize("name", REPLAYED)
def test_a_replay_gives_the_results_of_the_call(session, environment, tmp_path, name):
    source, paths = REPLAYED[name]
    found = trial(session, environment, tmp_path, source)
    assert found.get("paths") == paths, found


@pytest.mark.parametrize("source", REFUSED, ids=REFUSED.values())
def test_what_cannot_be_replayed_is_named(session, environment, tmp_path, source):
    assert REFUSED[source] in trial(session, environment, tmp_path, source)["obstacle"]


def test_only_the_time_outside_tensorflow_may_stay(session, environment, tmp_path):
    source = "def step(x):\n    time.sleep(0.01)\n    return tf.exp(x) + x"
    found = trial(session, environment, tmp_path, source)
    assert found["outside_s"] >= 0.01


def test_tensors_that_come_from_python(environment, tmp_path):
    run_cases("replay_cases.py", tmp_path, variables=with_tensorflow(environment))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.12.1", "2.15.1", "2.16.2"])
def test_older_releases_can_be_replayed(session, tmp_path, version):
    environment = resolve_environment(version, "cpu", print)
    found = {name: trial(session, environment, tmp_path, REPLAYED[name][0]) for name in REPLAYED}
    assert {name: reply.get("paths") for name, reply in found.items()} == {
        name: paths for name, (_, paths) in REPLAYED.items()
    }
