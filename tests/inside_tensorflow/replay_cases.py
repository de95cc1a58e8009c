"""What a recording makes of the tensors that come from Python."""

import numpy as np
import pytest
import tensorflow as tf

from tfspeedup.tf.op_recording import Recording
from tfspeedup.worker.replay.paths import Path

X = tf.constant([5.0, 6.0])


def record(step, arguments=X):
    with Recording(arguments) as recording:
        recording.note_returned(step(X))
    return recording


def simulator(x):
    for _ in range(4):
        x = tf.exp(np.sort(x.numpy()))
    return x


def branch_on_a_loss():
    model = tf.keras.Sequential([tf.keras.layers.Dense(4), tf.keras.layers.Dropout(0.5)])
    optimizer = tf.keras.optimizers.Adam(0.1)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x[None] + 1, training=True) ** 2)
        if loss.numpy() >= 0:
            weights = model.trainable_variables
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return float(loss)

    return step


ROUND_TRIPS = {
    "a simulator between ops": (simulator, 3),
    "a NumPy detour": (lambda x: tf.square(np.sort(np.asarray(x + 1))), 1),
    "a branch on a loss": (branch_on_a_loss(), 0),
    "many small values": (
        lambda x: [float(tf.reduce_sum(x * float(x[0] + n))) for n in range(5)],
        0,
    ),
}


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_only_arrays_that_come_back_from_python_split_a_graph(name):
    step, trips = ROUND_TRIPS[name]
    step(X)  # a first call may make variables
    assert record(step).round_trips == trips


@pytest.mark.parametrize("arguments", [X, None], ids=["known arguments", "unknown arguments"])
def test_only_a_literal_that_cannot_mask_work_is_a_constant(arguments):
    older = tf.constant(9.0)

    def at(rate):
        return record(lambda x: x**2 * rate * older * 0.0 + [7.0, 8.0], arguments)

    path = Path(at(3.0))
    path.add(at(4.0).outside)
    graph = path.graph({}, {}).get_concrete_function(*path.inputs(path.first.outside))
    nodes = [node for node in graph.function_def.node_def if node.op == "Const"]
    assert [number for node in nodes for number in node.attr["value"].tensor.float_val] == [2.0]
