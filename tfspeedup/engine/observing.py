"""Runs one arm once, untimed."""

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import psutil

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.worker import Worker, WorkerError
from tfspeedup.observations import Observation
from tfspeedup.probe.process.channel import Message
from tfspeedup.records import Arm


def observe(
    measurement: Measurement, arm: Arm, calls: int, diagnose: bool = False, **variation: Any
) -> Observation:
    """`diagnose` adds arguments, side effects and leaks. Variations: see `Observer.observe`."""
    session = measurement.session
    arrays = Path(tempfile.mkdtemp(dir=session.scratch))
    found: Message = {"arrays": arrays}
    with contextlib.closing(Worker(measurement, arm)) as worker:
        try:
            found |= worker.load(observed=True) | {"loaded": True}
            found |= worker.ask(
                "observe", limit=calls, diagnose=diagnose, arrays=str(arrays), **variation
            )
        except WorkerError as error:
            return Observation(**found, failure=error.failure)
        with contextlib.suppress(psutil.Error):
            found["private_bytes"] = sum(p.process.memory_full_info().uss for p in worker.probes)
    return Observation(**found)


def discard_values(observation: Observation) -> None:
    if observation.arrays:
        shutil.rmtree(observation.arrays, ignore_errors=True)
