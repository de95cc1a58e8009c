"""Times one worker through one round: its cold start, then a block on each turn."""

import math

from tfspeedup.engine.worker import Worker
from tfspeedup.probe.process.channel import Message
from tfspeedup.records import FIRST_PASS_CALLS, Sample

# Blocks are short beside the time for which a shared machine keeps one speed.
BLOCK_S = 0.005
WARM_UP_S = 0.002
# A call that lasts longer than this refills the caches by itself.
SELF_WARMING_S = 0.02


class Stopwatch:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.call_s = 0.0
        self.blocks: list[float] = []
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

    def start(self) -> None:
        worker, arm = self.worker, self.worker.arm
        worker.load()
        self._cold = worker.ask("start", first_pass=FIRST_PASS_CALLS, leave_out=arm.left_out)
        arm.endless = self.endless
        arm.first_pass_calls = FIRST_PASS_CALLS if self.endless else self._cold["inputs"]
        calls = self.fewest_calls
        while not self.endless:
            self.call_s = worker.ask("block", warm_up=0, calls=calls)["seconds"]
            if self.call_s * calls >= BLOCK_S / 2:
                break
            calls *= 4

    def size_blocks(self, block_s: float, turns: int) -> None:
        if self.endless:
            share = self._cold["calls_left"] // turns
            self._warm_up = share * 3 // 7
            self._calls = share - self._warm_up
        else:
            is_brief = self.call_s < SELF_WARMING_S
            self._warm_up = math.ceil(WARM_UP_S / self.call_s) if is_brief else 0
            passes = round(block_s / self.call_s / self.fewest_calls)
            self._calls = self.fewest_calls * max(1, passes)

    def take_turn(self) -> None:
        reply = self.worker.ask("block", warm_up=self._warm_up, calls=self._calls)
        self.blocks.append(reply["seconds"])

    def sample(self, round_number: int, heat: int) -> Sample:
        names = ("first_call_s", "trace_s", "autograph_s", "first_pass_s")
        cold: Message = {name: _rounded(self._cold[name]) for name in names if name in self._cold}
        return Sample(
            round=round_number,
            heat=heat,
            blocks=[_rounded(seconds) for seconds in self.blocks],
            calls_per_block=self._calls,
            **cold,
            **self.worker.ask("finish", must_be_finite=self.worker.subject.is_built_in),
        )


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")
