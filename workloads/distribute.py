"""Train steps of a tiny network under tf.distribute, which show what a strategy itself costs."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf
from _shared import cross_entropy, labelled_batch, weights
from _strategies import make_sgd_sum_gradients, replica_devices, run_and_reduce

from tfspeedup import Case, Mode, workload

BATCH = 32
STEPS = 4


def replica_step(strategy: Any, decorate: Callable[..., Any] = lambda f: f) -> Any:
    """One replica's part of a train step. `decorate` wraps what needs no other replica."""
    make_sgd_sum_gradients()
    with strategy.scope():
        kernels = [weights(16, 32, seed=100), weights(32, 10, seed=101)]
        optimizer = tf.keras.optimizers.SGD(0.01)
        optimizer.build(kernels)

    @decorate
    def loss_and_gradients(x: tf.Tensor, y: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            logits = tf.tanh(x @ kernels[0]) @ kernels[1]
            loss = cross_entropy(logits, y) / strategy.num_replicas_in_sync
        return loss, tape.gradient(loss, kernels)

    def step(batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        loss, gradients = loss_and_gradients(*batch)
        optimizer.apply_gradients(zip(gradients, kernels))
        return loss

    return step


def per_replica_calls(strategy: Any) -> list[tuple[Any]]:
    def batch(seed: int) -> Any:
        rows = BATCH // strategy.num_replicas_in_sync
        return strategy.experimental_distribute_values_from_function(
            lambda replica: labelled_batch([rows, 16], 10 * seed + replica.replica_id_in_sync_group)
        )

    return [(batch(seed),) for seed in range(STEPS)]


def strategy_case(strategy: Any) -> Case:
    step = run_and_reduce(strategy, replica_step(strategy))
    return Case(step, per_replica_calls(strategy), traces=1)


@workload(replicas=1, modes=["eager", "graph"], quick=True)
def one_device_step() -> Case:
    """What does strategy.run on a tuple batch, then reduce, gain under OneDeviceStrategy?"""
    return strategy_case(tf.distribute.OneDeviceStrategy(replica_devices(1)[0]))


@workload(
    devices=[1, 2, 4],
    default=2,
    replicas="devices",
    modes=["eager", "graph"],
    parallel=True,
    quick=True,
)
def mirrored_step(devices: int) -> Case:
    """What does the same step gain under MirroredStrategy, as replicas are added?"""
    return strategy_case(tf.distribute.MirroredStrategy(replica_devices(devices)))


def decorate_the_loop(mode: Mode) -> Case:
    strategy = tf.distribute.MirroredStrategy(replica_devices(2))
    rows = tf.data.Dataset.from_tensor_slices(labelled_batch([BATCH * STEPS, 16], 0))
    batches = strategy.experimental_distribute_dataset(rows.repeat().batch(BATCH, True))
    step = run_and_reduce(strategy, replica_step(strategy))

    @mode.decorate
    def epoch(iterator: Any) -> tf.Tensor:
        total = tf.constant(0.0)
        for _ in tf.range(STEPS):
            total += step(next(iterator))
        return total

    # One iterator serves every call, since making a distributed one traces a dozen functions.
    return Case(epoch, [(iter(batches),)] * 2, traces=1, decorated=True)


def decorate_the_step(mode: Mode) -> Case:
    strategy = tf.distribute.MirroredStrategy(replica_devices(2))
    rows = tf.data.Dataset.from_tensor_slices(labelled_batch([BATCH * STEPS, 16], 0))
    batches = strategy.experimental_distribute_dataset(rows.repeat().batch(BATCH, True))
    step = mode.decorate(run_and_reduce(strategy, replica_step(strategy)))

    def epoch(iterator: Any) -> tf.Tensor:
        total = tf.constant(0.0)
        for _ in range(STEPS):
            total += step(next(iterator))
        return total

    # One iterator serves every call, since making a distributed one traces a dozen functions.
    return Case(epoch, [(iter(batches),)] * 2, traces=1, decorated=True)


@workload(
    replicas=2,
    modes={"loop_inside": ["eager", "graph"], "step_per_call": ["eager", "graph"]},
    parallel=True,
)
def distributed_loop(form: str, mode: Mode) -> Case:
    """Should the loop over a distributed dataset go inside the function, or call it per step?

    loop_inside: the loop inside the function
    step_per_call: one step for each call
    """
    forms = {"loop_inside": decorate_the_loop, "step_per_call": decorate_the_step}
    return forms[form](mode)


@workload(replicas=2, modes=["eager", "graph", "xla"], parallel=True)
def xla_replica(mode: Mode) -> Case:
    """What does XLA gain on the replica function, given that it cannot compile the outer step?"""
    strategy = tf.distribute.MirroredStrategy(replica_devices(2))
    step = run_and_reduce(strategy, replica_step(strategy, mode.decorate))
    outer = mode.decorate(step, jit_compile=False)
    return Case(outer, per_replica_calls(strategy), traces=1, decorated=True)


@workload(workers=2, replicas=1, modes=["eager", "graph"], parallel=True, gpu=False)
def multi_worker_step() -> Case:
    """What does the step gain under MultiWorkerMirroredStrategy, with two worker processes?"""
    return strategy_case(tf.distribute.MultiWorkerMirroredStrategy())
