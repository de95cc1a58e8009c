"""Times a subject's first call, its first pass, and then blocks of calls on request."""

from __future__ import annotations

import functools
import gc
import itertools
import time
import timeit
from collections.abc import Iterator
from typing import Any

from tfspeedup.tf.listening import subscribe
from tfspeedup.worker.loading import seeds
from tfspeedup.worker.loading.calls import Call, are_alike
from tfspeedup.worker.loading.loaded import LoadedSubject
from tfspeedup.worker.observing.eager_ops import OpMeter
from tfspeedup.worker.observing.snapshot import is_finite
from tfspeedup.worker.process import pinning as threads
from tfspeedup.worker.process.channel import Message
from tfspeedup.worker.timing.fixed_cost import fixed_cost_s


class Clock:
    def __init__(self, subject: LoadedSubject) -> None:
        self._subject = subject
        self._last_result: Any = None

    def start(self, first_pass: int, leave_out: list[int], alone: bool) -> Message:
        """Time the first call, then the rest of the first pass, which also warms the arm up."""
        subject = self._subject
        prepared = subject.prepare()
        calls = [call for index, call in enumerate(prepared.calls) if index not in leave_out]
        self._first_call = calls[0]
        endless = subject.calls.is_endless()
        first_pass = min(first_pass, len(calls)) if endless else len(calls)
        self._upcoming: Iterator[Call] = iter(calls[1:]) if endless else itertools.cycle(calls)
        if not endless:
            next(self._upcoming)
        seeds.release_tensorflow_seed()
        threads.pin(threads.in_lane(subject.job["layout"], 0 if alone else subject.job["lane"]))
        # Otherwise the garbage of building the subject would be collected during the first call.
        gc.collect()
        self._replication = subject.device.replication()
        gc.freeze()
        subject.counters.reset()
        subject.device.synchronise()

        start = time.perf_counter()
        self._callable = prepared.make_callable()
        self._callable(*calls[0].args, **calls[0].kwargs)
        subject.device.synchronise()
        reply: Message = {
            "first_call_s": time.perf_counter() - start,
            "trace_s": subject.counters.trace_s,
            "autograph_s": subject.counters.autograph_s,
        }

        if first_pass > 1:
            reply["first_pass_s"] = self._time(first_pass - 1)
        # cuDNN and XLA try out algorithms on each new shape, in scratch space that can be many
        # times what a call needs. The first pass has met every shape that will be replayed.
        subject.device.reset_peak_memory()
        threads.pin(subject.job["layout"])
        return {
            **reply,
            **prepared.facts,
            "calls_left": len(calls) - first_pass if endless else None,
            "inputs": len(calls),
            "alike": are_alike(calls),
        }

    def block(self, warm_up: int, calls: int) -> Message:
        """Time a block, after warm-up calls refill the caches that other arms have just emptied."""
        if warm_up:
            self._time(warm_up)
        if self._subject.is_model:  # A percentile needs single calls, each of them waited for.
            each = [self._time(1) for _ in range(calls)]
            return {"seconds": sum(each) / calls, "single_calls": each}
        return {"seconds": self._time(calls)}

    def finish(self, must_be_finite: bool) -> Message:
        peaks = {
            "peak_memory_bytes": self._subject.memory.peak(),
            "peak_device_memory_bytes": self._subject.device.peak_memory(),
        }
        if must_be_finite and not is_finite(self._last_result):
            raise FloatingPointError("its results stopped being finite while it was timed")
        return {**peaks, "replication": self._replication}

    def share_outside_ops(self, calls: int) -> Message:
        """Make the first call again, since endless inputs may have run out."""
        args, kwargs = self._first_call
        with subscribe(meter := OpMeter()):
            total_s = timeit.timeit(lambda: self._callable(*args, **kwargs), number=calls)
        return {"share": round(max(0.0, 1 - meter.seconds / total_s), 3)}

    def fixed_cost(self) -> Message:
        return {"seconds": fixed_cost_s()}

    def _time(self, count: int) -> float:
        """Returns the seconds per call of the next `count` calls."""
        # The arguments are bound first, since unpacking them on the clock adds 5% to a 10 µs call.
        *batch, last = (
            functools.partial(self._callable, *args, **kwargs)
            for args, kwargs in itertools.islice(self._upcoming, count)
        )
        synchronise = self._subject.device.synchronise
        start = time.perf_counter()
        for call in batch:
            call()
        self._last_result = last()
        synchronise()
        return (time.perf_counter() - start) / (len(batch) + 1)
