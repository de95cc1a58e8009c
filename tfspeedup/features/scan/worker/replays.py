"""Times some calls of a hot function, or laps of a hot loop, and then a replay of one of them."""

from __future__ import annotations

import contextlib
import functools
import statistics
import threading
import time
import timeit
from collections.abc import Generator, Iterable
from typing import Any, Callable

import tensorflow as tf

from tfspeedup.features.scan.worker.outline import REPLAYED_LAPS
from tfspeedup.tf.op_recording import Recording
from tfspeedup.worker.process.channel import Message
from tfspeedup.worker.process.failures import Skip
from tfspeedup.worker.replay.outside_clock import OutsideClock
from tfspeedup.worker.replay.paths import Path

# Of the laps that a replay takes, one warms up, one times the user's Python and one is recorded.
TIMED_LAPS = REPLAYED_LAPS - 3
BLOCKS, BLOCK_S = 5, 0.02
Steps = Generator[None, Any, Message]
"""It runs to its next `yield` as a lap begins, and again as that lap ends with a result."""


class Replays:
    """Replays one subject at a time, since each would spoil the times of another."""

    def __init__(self, subjects: Iterable[str], loops: list[str], done: Callable[[], None]) -> None:
        """`subjects` are keys of functions and names of loops, which `loops` numbers."""
        self._waiting, self._loops, self._done = set(subjects), loops, done
        self._thread = threading.get_ident()
        self._current: tuple[str, Steps] | None = None
        self._is_open = False
        self.found: dict[str, Message] = {}

    def enter(self, key: str) -> bool:
        if self._is_open or threading.get_ident() != self._thread or not tf.executing_eagerly():
            return False
        if not self._current and key in self._waiting:
            self._current = key, _steps()
        if self._current and self._current[0] == key:
            self._is_open = True
            next(self._current[1])
        return self._is_open

    def leave(self, _: object, result: Any) -> None:
        assert self._current
        key, steps = self._current
        try:
            steps.send(result)
        except StopIteration as end:
            self.found[key] = end.value
        except Exception as error:
            self.found[key] = {"obstacle": str(error) if isinstance(error, Skip) else None}
        self._is_open = False
        if key in self.found:
            self._current = None
            self._waiting.remove(key)
            if not self._waiting:
                self._done()

    def lap(self, number: int) -> None:
        if self._is_open and self._current and self._current[0] == self._loops[number]:
            self.leave(None, None)
        self.enter(self._loops[number])


def _steps() -> Steps:
    laps = []
    for _ in range(1 + TIMED_LAPS):
        began = time.perf_counter()
        yield
        laps.append(time.perf_counter() - began)
        yield
    with OutsideClock() as outside:
        yield
    yield
    with Recording(arguments=None, skips_input=True) as recording:
        recording.note_returned((yield))
    if not recording.ops:
        raise Skip("the call that was recorded ran no TensorFlow op")
    path = Path(recording)
    replay = functools.partial(path.verified_graph(), *path.inputs(recording.outside))
    calls = max(1, round(BLOCK_S / min(timeit.repeat(replay, number=1, repeat=2))))
    replay_s = statistics.median(timeit.repeat(replay, number=calls, repeat=BLOCKS)) / calls
    with contextlib.suppress(tf.errors.OpError):  # so that the script goes on as it would have
        for (handle, _), value in zip(recording.variables_before, recording.variables_after):
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    return {
        "eager_s": statistics.median(laps[1:]),
        "replay_s": replay_s + recording.input_s,
        "outside_s": outside.seconds + path.round_trips_s(),
    }
