"""Times one worker through one round: its cold start, a block on each turn, or both."""

import contextlib
import math
from dataclasses import dataclass

from tfspeedup.engine.processes.overlapping import Steps
from tfspeedup.engine.worker import Worker, WorkerError
from tfspeedup.records.record import (
    CALLS_FOR_P99,
    FIRST_PASS_CALLS,
    Arm,
    ColdSample,
    Sample,
    SteadySample,
)
from tfspeedup.worker.process.channel import Message

# Blocks are short beside the time for which a shared machine keeps one speed.
BLOCK_S = 0.005
# After a pause, a graph takes about 8 calls to regain its speed, since each may wake another of
# TensorFlow's threads. A shorter warm-up slows some processes more than others.
WARM_UP_CALLS = 8
SHORTEST_WARM_UP_S = 0.001
LONGEST_WARM_UP_S = 0.008
# The second call after a pause is still a few percent slow, unless it is longer than this.
WARM_AFTER_ONE_S = 0.03
# Beside a call that lasts longer than this, refilling the caches takes no time.
SELF_WARMING_S = 0.1
# Two rounds give a saved model the calls for a 99th percentile, unless a round would outlast this.
LONGEST_TAIL_S = 2.0


@dataclass
class Entry:
    """An arm in a round, and what is wanted of it."""

    arm: Arm
    cold: bool = True
    steady: bool = True


class Stopwatch:
    def __init__(self, worker: Worker, entry: Entry) -> None:
        self.worker = worker
        # Where a start must be made alone in any case, timing it is free.
        self.times_cold = entry.cold or worker.crowd == 1
        self.times_steady = entry.steady
        self.call_s = 0.0
        self.blocks: list[float] = []
        self._single_calls: list[float] = []
        self._cold: Message = {}
        self._warm_up = 0
        self._calls = 1

    @property
    def endless(self) -> bool:
        return self._cold["calls_left"] is not None

    @property
    def fewest_calls(self) -> int:
        """Calls that differ in cost are timed in whole passes."""
        return 1 if self._cold["alike"] else self._cold["inputs"]

    def starting(self) -> Steps[None]:
        """Makes the loaded worker's first calls. If they are timed, nothing else may run."""
        arm = self.worker.arm
        self._cold = yield from self.worker.asking(
            "start", first_pass=FIRST_PASS_CALLS, leave_out=arm.left_out, alone=self.times_cold
        )
        arm.endless, arm.outside_s = self.endless, self._cold.get("outside_s")
        arm.first_pass_calls = FIRST_PASS_CALLS if self.endless else self._cold["inputs"]

    def estimate_call(self) -> None:
        """A long call is not made again just for this. A user's second call may still be cold."""
        counts = self.worker.arm.counts
        was_warm = self.worker.subject.is_built_in and counts and not counts.late_builds
        self.call_s = self._cold.get("first_pass_s", 0.0) if was_warm else 0.0
        calls = self.fewest_calls
        while not self.endless and self.call_s < SELF_WARMING_S:
            self.call_s = self.worker.ask("block", warm_up=0, calls=calls)["seconds"]
            if calls >= WARM_UP_CALLS and self.call_s * calls >= BLOCK_S / 2:
                break
            if self.call_s * calls >= LONGEST_WARM_UP_S:
                break
            calls *= WARM_UP_CALLS

    def size_blocks(self, call_s: float, block_s: float, turns: int) -> None:
        if self.endless:
            share = self._cold["calls_left"] // turns
            self._warm_up = share * 3 // 7
            self._calls = share - self._warm_up
            return
        self._warm_up = _warm_up_calls(call_s)
        self._calls = self.fewest_calls * max(1, round(block_s / call_s / self.fewest_calls))
        if self.worker.subject.is_model:
            wanted = min(CALLS_FOR_P99 / 2, LONGEST_TAIL_S / call_s)
            self._calls = max(self._calls, math.ceil(wanted / turns))

    def take_turn(self) -> None:
        reply = self.worker.ask("block", warm_up=self._warm_up, calls=self._calls)
        self.blocks.append(reply["seconds"])
        self._single_calls += reply.get("single_calls", [])

    def file_sample(self, round_number: int, heat: int) -> None:
        arm = self.worker.arm
        names = ("first_call_s", "trace_s", "autograph_s", "first_pass_s")
        cold: Message = {name: _rounded(self._cold[name]) for name in names if name in self._cold}
        if not self.times_steady:
            arm.cold_samples.append(ColdSample(round=round_number, **cold))
            return
        steady: Message = {
            "round": round_number,
            "heat": heat,
            "blocks": [_rounded(seconds) for seconds in self.blocks],
            "calls_per_block": self._calls,
            "single_calls": [_rounded(seconds) for seconds in self._single_calls],
            **self.worker.ask("finish", must_be_finite=self.worker.subject.is_built_in),
        }
        if self.times_cold:
            arm.samples.append(Sample(**cold, **steady))
        else:
            arm.steady_samples.append(SteadySample(**steady))
        # These come last and only once, so that they cost little, and a failure spoils no sample.
        with contextlib.suppress(WorkerError):
            if arm.mode == "eager" and arm.outside_ops_share is None:
                reply = self.worker.ask("share_outside_ops", calls=2 * self._warm_up + self._calls)
                arm.outside_ops_share = reply["share"]
            elif arm.mode == "graph" and arm.graph_fixed_cost_s is None:
                arm.graph_fixed_cost_s = _rounded(self.worker.ask("fixed_cost")["seconds"])


def _warm_up_calls(call_s: float) -> int:
    if call_s >= WARM_AFTER_ONE_S:
        return int(call_s < SELF_WARMING_S)
    fewest, most = (math.ceil(s / call_s) for s in (SHORTEST_WARM_UP_S, LONGEST_WARM_UP_S))
    return max(2, fewest, min(WARM_UP_CALLS, most))


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")
