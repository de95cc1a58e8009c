"""One arm in its own process. Each public method is a request that the host can make."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import itertools
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

from tensorflow.python.eager import context

from tfspeedup.probe import loader, modes, seeds, threads
from tfspeedup.probe.calls import Call, Calls, are_alike
from tfspeedup.probe.channel import Message
from tfspeedup.probe.counters import TraceCounters
from tfspeedup.probe.devices import Device
from tfspeedup.probe.diagnostics import Diagnostics
from tfspeedup.probe.memory import MemoryGauge
from tfspeedup.probe.snapshot import VariableRegistry
from tfspeedup.probe.trial import Trial


class Arm:
    def __init__(self, job: Message) -> None:
        self._job = job
        source = Path(job["target"]["source"])
        self.source_folder = source.parent if source.is_absolute() else Path.cwd()
        self._scopes = contextlib.ExitStack()

    def build(self, for_trial: bool) -> Message:
        job, target = self._job, self._job["target"]
        os.environ["TFSPEEDUP_SCRATCH"] = job["scratch"]
        if job["cluster"]:
            os.environ["TF_CONFIG"] = json.dumps(job["cluster"])
        threads.prepare_pools(job["layout"])
        self._device = Device(job["device"], job["replicas"])
        self._counters = TraceCounters()
        if for_trial:
            self._registry = VariableRegistry()
        seeds.seed_everything()
        self._memory = MemoryGauge()
        self._scopes.enter_context(self._device.scope())
        self._module = loader.load_module(target["source"])
        if self._module.__file__:
            self.source_folder = Path(self._module.__file__).parent
        self._mode = modes.enter_mode(job["mode"])
        case = loader.build_case(self._module, target, self._mode)
        self._written = None
        if target["inputs"] is not None:
            step, self._written = loader.undecorate(self._module, target["function"], case.step)
            case = dataclasses.replace(case, step=step)
        self._case = case
        self._calls = Calls(case.inputs, case.step)
        next(iter(self._calls))
        context.ensure_initialized()
        expected = case.traces
        return {
            "expected_traces": expected
            if expected is None or isinstance(expected, int)
            else expected.get(job["mode"]),
            "written": self._written and ("xla" if self._written["jit_compile"] else "graph"),
        }

    def trial(self, limit: int, diagnose: bool) -> Message:
        prepared = modes.prepare(self._mode, self._case, self._calls, self._written)
        watcher = None
        if diagnose:
            watcher = Diagnostics(self._module, self._case.step, self._job, self.source_folder)
        self._counters.reset()
        trial = Trial(prepared, self._counters, self._job, self.source_folder)
        return trial.run(limit, self._device, self._registry, watcher)

    def start(self, first_pass: int, leave_out: list[int]) -> Message:
        """Time the first call, then the rest of the first pass, which also warms the arm up."""
        prepared = modes.prepare(self._mode, self._case, self._calls, self._written)
        calls = [call for index, call in enumerate(prepared.calls) if index not in leave_out]
        endless = self._calls.is_endless()
        first_pass = min(first_pass, len(calls)) if endless else len(calls)
        self._upcoming: Iterator[Call] = iter(calls[1:]) if endless else itertools.cycle(calls)
        if not endless:
            next(self._upcoming)
        seeds.release_tensorflow_seed()
        threads.pin(self._job["layout"])
        # So that garbage from the build is not collected on the first call's clock.
        gc.collect()
        gc.freeze()
        self._counters.reset()
        self._device.synchronise()

        start = time.perf_counter()
        self._callable = prepared.make_callable()
        self._callable(*calls[0].args, **calls[0].kwargs)
        self._device.synchronise()
        reply: Message = {
            "first_call_s": time.perf_counter() - start,
            "trace_s": self._counters.trace_s,
            "autograph_s": self._counters.autograph_s,
        }

        if first_pass > 1:
            reply["first_pass_s"] = self._time(first_pass - 1)
        threads.pin(self._job["layout"])
        return {
            **reply,
            "calls_left": len(calls) - first_pass if endless else None,
            "inputs": len(calls),
            "alike": are_alike(calls),
        }

    def block(self, warm_up: int, calls: int) -> Message:
        """The warm-up calls refill the caches that the other arms have just emptied."""
        if warm_up:
            self._time(warm_up)
        return {"seconds": self._time(calls)}

    def peaks(self) -> Message:
        return {
            "peak_memory_bytes": self._memory.peak(),
            "peak_device_memory_bytes": self._device.peak_memory(),
        }

    def _time(self, count: int) -> float:
        """Seconds per call, over the next `count` calls."""
        # Bound beforehand: unpacking arguments on the clock adds 5% to a 10 µs call.
        batch = [
            functools.partial(self._callable, *args, **kwargs)
            for args, kwargs in itertools.islice(self._upcoming, count)
        ]
        start = time.perf_counter()
        for call in batch:
            call()
        self._device.synchronise()
        return (time.perf_counter() - start) / len(batch)
