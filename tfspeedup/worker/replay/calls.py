"""The mode `replay`: each call of a function becomes a call of the graph that replays it."""

from __future__ import annotations

import contextlib
import itertools
import statistics
import time
from typing import Any, Callable

import tensorflow as tf

from tfspeedup.modes import function_options
from tfspeedup.tf.op_recording import MOST_OPS, Recording
from tfspeedup.worker.loading.calls import Call, are_alike
from tfspeedup.worker.loading.decorating import Prepared
from tfspeedup.worker.loading.loaded import LoadedSubject
from tfspeedup.worker.process.failures import Skip
from tfspeedup.worker.replay.outside_clock import OutsideClock
from tfspeedup.worker.replay.paths import Path

# After this long, calls that look like those already recorded are taken to be like them.
RECORDING_BUDGET_S = 2.0
OUTSIDE_PASSES, OUTSIDE_BUDGET_S = 3, 0.5


def prepare(subject: LoadedSubject, calls: list[Call]) -> Prepared:
    """Raise Skip, with the reason as a clause about the function, if it cannot be replayed."""
    step, options = subject.case.step, function_options(subject.job["mode"])
    recorded = _record(step, calls)
    outside_s = _seconds_outside(step, [calls[index] for index in recorded])
    outside_s += statistics.mean(path.round_trips_s() for path, _ in recorded.values())
    # The plain replay is the one that is verified, and no forecast is given without it.
    graphs = {
        path: path.graph(options, {}) if options else path.verified_graph()
        for path in dict.fromkeys(path for path, _ in recorded.values())
    }
    made = {n: Call((graphs[p], *p.inputs(outside)), {}) for n, (p, outside) in recorded.items()}
    stand_ins = itertools.cycle(made.values())
    replays = [made.get(index) or next(stand_ins) for index in range(len(calls))]
    facts = {"outside_s": outside_s, "paths": len(graphs)}
    return Prepared(lambda: _call_replay, replays, facts=facts)


def _call_replay(graph: Callable[..., Any], *inputs: Any) -> Any:
    return graph(*inputs)


def _record(step: Callable[..., Any], calls: list[Call]) -> dict[int, tuple[Path, list[Any]]]:
    """Give the path and the tensors from outside of each call that does not raise."""
    paths: dict[str, Path] = {}
    found: dict[int, tuple[Path, list[Any]]] = {}
    began = time.monotonic()
    for index, (args, kwargs) in enumerate(calls):
        if len(found) > 1 and time.monotonic() - began > RECORDING_BUDGET_S and are_alike(calls):
            break
        try:
            if not found:  # a first call may make variables and trace
                step(*args, **kwargs)
            with Recording((args, kwargs)) as recording:
                recording.note_returned(step(*args, **kwargs))
        except Exception:
            continue
        path = paths.setdefault(_outline(recording), Path(recording))
        if sum(len(each.first.ops) for each in paths.values()) > MOST_OPS:
            raise Skip(f"the paths that its calls take have over {MOST_OPS:,} ops")
        path.add(recording.outside)
        found[index] = path, recording.outside
    if not any(path.first.ops for path in paths.values()):
        raise Skip("it runs no TensorFlow op")
    return found


def _outline(recording: Recording) -> str:
    """Describe a call's path. A handle, or what cannot be compared, goes by its identity."""
    outside = [
        id(t) if t.dtype in (tf.resource, tf.variant) else (t.dtype, tuple(t.shape))
        for t in recording.outside
    ]
    return repr((recording.ops, outside, list(recording.results)))


def _seconds_outside(step: Callable[..., Any], calls: list[Call]) -> float:
    """Give the mean time that a call spends in code that is neither TensorFlow's nor Keras's."""
    least: dict[int, float] = {}
    began = time.monotonic()
    for index, (args, kwargs) in list(enumerate(calls)) * OUTSIDE_PASSES:
        with contextlib.suppress(Exception), OutsideClock() as clock:
            step(*args, **kwargs)
        least[index] = min(clock.seconds, least.get(index, clock.seconds))
        if time.monotonic() - began > OUTSIDE_BUDGET_S:
            break
    return statistics.mean(least.values())
