"""What the steps under tf.distribute share. Replicas are the GPUs present, or else logical CPUs."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf


def replica_devices(count: int) -> list[str]:
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in devices[:count]]


def run_and_reduce(strategy: Any, on_replica: Any) -> Callable[[Any], tf.Tensor]:
    def step(batch: Any) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(on_replica, args=(batch,)), axis=None)

    return step
