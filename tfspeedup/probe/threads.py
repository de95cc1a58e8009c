"""Pins the calling thread to one core and TensorFlow's threads to the others."""

from __future__ import annotations

import contextlib
import os
import threading
from pathlib import Path

import tensorflow as tf

from tfspeedup.probe.channel import Message


def prepare_pools(layout: Message) -> None:
    """Call before the runtime starts, since its threads inherit this thread's cores."""
    if layout["pinned"]:
        os.sched_setaffinity(0, layout["pool_cores"])
        tf.config.threading.set_intra_op_parallelism_threads(len(layout["pool_cores"]))
        tf.config.threading.set_inter_op_parallelism_threads(len(layout["pool_cores"]))


def pin(layout: Message) -> None:
    """Call again after warming up: threads that the caller starts inherit the caller's core."""
    if not layout["pinned"]:
        return
    caller = threading.get_native_id()
    for task in Path("/proc/self/task").iterdir():
        thread = int(task.name)
        with contextlib.suppress(ProcessLookupError):  # it ended meanwhile
            os.sched_setaffinity(
                thread, layout["caller_cores" if thread == caller else "pool_cores"]
            )
