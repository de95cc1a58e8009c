"""One case's arms in one round: started afresh one at a time, then taking turns in short blocks."""

import contextlib
import itertools
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tfspeedup.engine.launcher import Launcher
from tfspeedup.engine.session import Settings
from tfspeedup.engine.trials import FIRST_PASS_CALLS, mark_failed
from tfspeedup.engine.workers import ArmFailure, RunningArm
from tfspeedup.probe.channel import Message
from tfspeedup.records import Sample

# Blocks are short beside the time for which a shared machine keeps one speed.
BLOCK_S = 0.005
GPU_BLOCK_S = 0.05  # long beside the synchronisation that ends each block
TURNS = 20
MIN_TURNS = 4
MAX_TURNS = 120
# On a noisy machine, turns go on until each ratio within the round has this standard error.
WANTED_ERROR = 0.015
# Slow arms get fewer turns, so that each takes about this long.
SLOW_ARM_S = 0.25
WARM_UP_S = 0.002
# A call that lasts longer than this refills the caches by itself.
SELF_WARMING_S = 0.02


@dataclass
class Entrant:
    running: RunningArm
    launcher: Launcher
    cold: Message = field(default_factory=dict)
    call_s: float = 0.0
    warm_up: int = 0
    calls: int = 1
    blocks: list[float] = field(default_factory=list)

    @property
    def endless(self) -> bool:
        return self.cold["calls_left"] is not None

    @property
    def fewest_calls(self) -> int:
        """Calls that differ in cost are timed in whole passes."""
        return 1 if self.cold["alike"] else self.cold["inputs"]

    def start(self) -> None:
        running, arm = self.running, self.running.arm
        running.build(self.launcher)
        self.cold = running.ask("start", first_pass=FIRST_PASS_CALLS, leave_out=arm.left_out)
        arm.endless = self.endless
        arm.first_pass_calls = FIRST_PASS_CALLS if self.endless else self.cold["inputs"]
        calls = self.fewest_calls
        while not self.endless:
            self.call_s = running.ask("block", warm_up=0, calls=calls)["seconds"]
            if self.call_s * calls >= BLOCK_S / 2:
                break
            calls *= 4

    def size_blocks(self, block_s: float, turns: int) -> None:
        if self.endless:
            share = self.cold["calls_left"] // turns
            self.warm_up = share * 3 // 7
            self.calls = share - self.warm_up
        else:
            self.warm_up = math.ceil(WARM_UP_S / self.call_s) if self.call_s < SELF_WARMING_S else 0
            self.calls = self.fewest_calls * max(
                1, round(block_s / self.call_s / self.fewest_calls)
            )

    def sample(self, round_number: int, heat: int) -> Sample:
        names = ("first_call_s", "trace_s", "autograph_s", "first_pass_s")
        cold: Message = {name: _rounded(self.cold[name]) for name in names if name in self.cold}
        return Sample(
            round=round_number,
            heat=heat,
            blocks=[_rounded(seconds) for seconds in self.blocks],
            calls_per_block=self.calls,
            **cold,
            **self.running.ask("peaks"),
        )


class Heat:
    """Arms of one case that are alive together. A failure costs only the arm that failed."""

    def __init__(self, entrants: list[Entrant], round_number: int, number: int) -> None:
        self._entrants = entrants
        self._round = round_number
        self._number = number
        self._taken = 0
        self._spent_s = 0.0
        self.turns = 0
        self.bytes_needed = sum(entrant.running.arm.private_bytes for entrant in entrants)

    def start(self, on_gpu: bool) -> Iterator[None]:
        """Pauses after each mode, when other heats may take turns."""
        for group in self._order(self._round, seed=self._round // 2):
            for entrant in group:
                with _alone_on_failure(entrant):
                    entrant.start()
            yield
        alive = self._alive()
        self._extendable = bool(alive) and not any(entrant.endless for entrant in alive)
        self.turns = MIN_TURNS
        if self._extendable:
            slowest = max(entrant.call_s * entrant.fewest_calls for entrant in alive)
            self.turns = min(TURNS, max(MIN_TURNS, 2 * round(SLOW_ARM_S / slowest / 2)))
        for entrant in alive:
            entrant.size_blocks(
                (GPU_BLOCK_S if on_gpu else BLOCK_S) * TURNS / self.turns, self.turns
            )
        self._began = time.monotonic()

    def wants_turn(self, settings: Settings) -> bool:
        if self._taken < self.turns or self._taken % 2:  # each order is followed by its reverse
            return True
        affordable = self._spent_s < settings.turns_budget_s * len(self._alive())
        if not (self._extendable and affordable and self._taken < MAX_TURNS):
            return False
        # A passing disturbance could cover all of a brief heat.
        return time.monotonic() - self._began < settings.span_s or self._is_imprecise()

    def _is_imprecise(self) -> bool:
        logs = np.log([entrant.blocks for entrant in self._alive()])
        ratios = logs[1:] - logs[0] if len(logs) > 1 else logs
        return bool(ratios.std(axis=1).max() / math.sqrt(self._taken) > WANTED_ERROR)

    def take_turn(self) -> None:
        began = time.monotonic()
        order = self._order(self._taken, seed=self._round * MAX_TURNS + self._taken // 2)
        for entrant in itertools.chain.from_iterable(order):
            with _alone_on_failure(entrant):
                reply = entrant.running.ask("block", warm_up=entrant.warm_up, calls=entrant.calls)
                entrant.blocks.append(reply["seconds"])
        self._taken += 1
        self._spent_s += time.monotonic() - began

    def collect(self) -> None:
        for entrant in self._alive():
            with _alone_on_failure(entrant):
                entrant.running.arm.samples.append(entrant.sample(self._round, self._number))

    def close(self) -> None:
        for entrant in self._entrants:
            entrant.running.kill()
        for entrant in self._entrants:
            entrant.running.close()

    def _alive(self) -> list[Entrant]:
        return [entrant for entrant in self._entrants if entrant.running.arm.is_timed]

    def _order(self, turn: int, seed: int) -> list[list[Entrant]]:
        """A shuffled order, then its reverse. A mode's arms under each install are neighbours."""
        groups: dict[tuple[str | None, str], list[Entrant]] = {}
        for entrant in self._alive():
            arm = entrant.running.arm
            groups.setdefault((arm.form, arm.mode), []).append(entrant)
        order = random.Random(seed).sample(list(groups.values()), len(groups))
        return [group[::-1] for group in order[::-1]] if turn % 2 else order


@contextlib.contextmanager
def _alone_on_failure(entrant: Entrant) -> Iterator[None]:
    try:
        yield
    except ArmFailure as failure:
        mark_failed(entrant.running.arm, failure, "failed")
        entrant.running.close()


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")
