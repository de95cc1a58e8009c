"""Runs an arm once, untimed."""

import contextlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from tfspeedup import system
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.processes.overlapping import Steps, alone, side_by_side
from tfspeedup.engine.worker import Worker, WorkerError
from tfspeedup.records.observations import Observation
from tfspeedup.records.record import Arm
from tfspeedup.worker.process.channel import Message


def observe(
    measurement: Measurement, arm: Arm, calls: int, diagnose: bool = False, **variation: Any
) -> Observation:
    """Run an arm once, with `Observer.observe`'s variations. `diagnose` adds what `check` needs."""
    return alone(_observing(measurement, arm, 0, limit=calls, diagnose=diagnose, **variation))


def observe_all(
    measurement: Measurement, arms: Sequence[Arm], calls: int, diagnose: bool
) -> list[Observation]:
    work = [
        _observing(measurement, arm, lane, limit=calls, diagnose=diagnose)
        for lane, arm in enumerate(arms)
    ]
    return side_by_side(work, measurement.crowd)


def _observing(measurement: Measurement, arm: Arm, lane: int, **how: Any) -> Steps[Observation]:
    session = measurement.session
    arrays = Path(tempfile.mkdtemp(dir=session.scratch))
    found: Message = {"arrays": arrays}
    with contextlib.closing(Worker(measurement, arm, lane)) as worker:
        worker.same_weights = how.pop("same_weights", False)
        try:
            found |= (yield from worker.loading(observed=True)) | {"loaded": True}
            found |= yield from worker.asking("observe", arrays=str(arrays), **how)
        except WorkerError as error:
            return Observation(**found, failure=error.failure)
        with contextlib.suppress(psutil.Error):
            found["private_bytes"] = sum(system.private_bytes(p.process) for p in worker.processes)
        for process in worker.processes:
            session.keep_downloads(process.layer)
        if arm.mode == "eager" and "python_calls" in found:  # It has made a warm call.
            with contextlib.suppress(WorkerError):
                found |= yield from worker.asking("count_ops", is_warm=True)
    return Observation(**found)


def count_ops(measurement: Measurement, arm: Arm) -> int | None:
    """Count the ops of an eager arm's warm call, and observe nothing else. None if it fails."""
    with contextlib.closing(Worker(measurement, arm)) as worker, contextlib.suppress(WorkerError):
        worker.load()
        return worker.ask("count_ops", is_warm=False).get("eager_ops")
    return None


def discard_values(observation: Observation) -> None:
    if observation.arrays:
        shutil.rmtree(observation.arrays, ignore_errors=True)
