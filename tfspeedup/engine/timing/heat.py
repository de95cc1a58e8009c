"""One case's arms in one round: started afresh one at a time, then taking turns in short blocks."""

import contextlib
import itertools
import math
import random
import time
from collections.abc import Iterator

import numpy as np

from tfspeedup.engine.session import Settings
from tfspeedup.engine.timing.stopwatch import BLOCK_S, Stopwatch
from tfspeedup.engine.worker import Worker, WorkerError

GPU_BLOCK_S = 0.05  # long beside the synchronisation that ends each block
TURNS = 20
MIN_TURNS = 4
MAX_TURNS = 120
# On a noisy machine, turns go on until each ratio within the round has this standard error.
WANTED_ERROR = 0.015
# Slow arms get fewer turns, so that each takes about this long.
SLOW_ARM_S = 0.25


class Heat:
    """Arms of one case that are alive together. A failure costs only the arm that failed."""

    def __init__(self, workers: list[Worker], round_number: int, number: int) -> None:
        self._watches = [Stopwatch(worker) for worker in workers]
        self._round = round_number
        self._number = number
        self._taken = 0
        self._spent_s = 0.0
        self.turns = 0
        self.bytes_needed = sum(worker.arm.private_bytes for worker in workers)

    def start(self, on_gpu: bool) -> Iterator[None]:
        """Pauses after each mode, when other heats may take turns."""
        for group in self._order(self._round, seed=self._round // 2):
            for watch in group:
                with _alone_on_failure(watch):
                    watch.start()
            yield
        alive = self._alive()
        self._extendable = bool(alive) and not any(watch.endless for watch in alive)
        self.turns = MIN_TURNS
        if self._extendable:
            slowest = max(watch.call_s * watch.fewest_calls for watch in alive)
            self.turns = min(TURNS, max(MIN_TURNS, 2 * round(SLOW_ARM_S / slowest / 2)))
        for watch in alive:
            watch.size_blocks((GPU_BLOCK_S if on_gpu else BLOCK_S) * TURNS / self.turns, self.turns)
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
        logs = np.log([watch.blocks for watch in self._alive()])
        ratios = logs[1:] - logs[0] if len(logs) > 1 else logs
        return bool(ratios.std(axis=1).max() / math.sqrt(self._taken) > WANTED_ERROR)

    def take_turn(self) -> None:
        began = time.monotonic()
        order = self._order(self._taken, seed=self._round * MAX_TURNS + self._taken // 2)
        for watch in itertools.chain.from_iterable(order):
            with _alone_on_failure(watch):
                watch.take_turn()
        self._taken += 1
        self._spent_s += time.monotonic() - began

    def collect(self) -> None:
        for watch in self._alive():
            with _alone_on_failure(watch):
                watch.worker.arm.samples.append(watch.sample(self._round, self._number))

    def close(self) -> None:
        for watch in self._watches:
            watch.worker.kill()
        for watch in self._watches:
            watch.worker.close()

    def _alive(self) -> list[Stopwatch]:
        return [watch for watch in self._watches if watch.worker.arm.is_timed]

    def _order(self, turn: int, seed: int) -> list[list[Stopwatch]]:
        """A shuffled order, then its reverse. A mode's arms in each environment are neighbours."""
        groups: dict[tuple[str | None, str], list[Stopwatch]] = {}
        for watch in self._alive():
            arm = watch.worker.arm
            groups.setdefault((arm.form, arm.mode), []).append(watch)
        order = random.Random(seed).sample(list(groups.values()), len(groups))
        return [group[::-1] for group in order[::-1]] if turn % 2 else order


@contextlib.contextmanager
def _alone_on_failure(watch: Stopwatch) -> Iterator[None]:
    try:
        yield
    except WorkerError as error:
        watch.worker.arm.fail("failed", error.failure.reason, error.failure.line)
        watch.worker.close()
