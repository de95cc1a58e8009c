"""How often does the gate's rule raise a false alarm, over as many cells as the catalogue has?"""

import functools
import random
from collections.abc import Callable, Iterator
from dataclasses import replace

from tfspeedup.stats.changes import metrics_of
from tfspeedup.stats.verdicts import (
    COLD_THRESHOLD,
    FALSE_ALARM_CHANCE,
    LEAST_STEADY_CHANGE,
    SCREENING_ROUNDS,
    STEADY_THRESHOLD,
    Cell,
    screening_looks,
)
from tfspeedup.subjects.selection import select_subjects
from validation.steps import Target, once

RUNS = 500
# Of one round's log ratio, on a noisy day.
STEADY_NOISE, COLD_NOISE = 0.06, 0.25
HALF_SPEED_SHARE = 0.03

Draw = Callable[[], float]


def _screened(metric: str, draw: Draw) -> Cell:
    first, *later = screening_looks(SCREENING_ROUNDS)
    logs = [draw() for _ in range(first)]
    if metric != "steady_s":
        return Cell(COLD_THRESHOLD, logs)
    cell = Cell(STEADY_THRESHOLD, logs, least_change=LEAST_STEADY_CHANGE)
    for look in later:
        if cell.needs_screening():
            logs += [draw() for _ in range(look - len(logs))]
    return cell


def _raises_an_alarm(metrics: list[str], rng: random.Random) -> bool:
    def draw(metric: str) -> float:
        outlier = rng.choice([-0.6, 0.6]) * (rng.random() < HALF_SPEED_SHARE)
        return rng.gauss(0, STEADY_NOISE if metric == "steady_s" else COLD_NOISE) + outlier

    cells = [(metric, _screened(metric, functools.partial(draw, metric))) for metric in metrics]
    suspects = [(metric, cell) for metric, cell in cells if cell.suspicion]
    alpha = FALSE_ALARM_CHANCE / max(len(suspects), 1)
    for metric, cell in suspects:
        while cell.needs_confirmation(alpha):
            cell = replace(cell, confirmation=[*cell.confirmation, draw(metric)])
        if cell.verdict(alpha) in ("slower", "faster"):
            return True
    return False


def whole_catalogue() -> Iterator[Target]:
    metrics = [
        metric
        for subject in select_subjects([])
        for modes in subject.modes_by_form.values()
        for mode in modes
        for metric in (*metrics_of(mode), "as_called_s")
    ]
    rng = random.Random(0)
    alarms = once("simulated", lambda: sum(_raises_an_alarm(metrics, rng) for _ in range(RUNS)))
    found = f"{alarms} of {RUNS}, over {len(metrics)} cells"
    yield Target("at most 1% of simulated runs raise an alarm", found, alarms <= RUNS / 100)
