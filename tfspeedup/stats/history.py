"""Changes between releases in stored results. Only releases that took turns are compared."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from tfspeedup.records import Arm
from tfspeedup.stats.changes import arm_pairs, metrics_of
from tfspeedup.stats.counts import changed_counts
from tfspeedup.stats.estimates import Estimate, from_logs, log_ratios, p_value
from tfspeedup.stats.selection import Result
from tfspeedup.stats.verdicts import COLD_THRESHOLD, FALSE_ALARM_CHANCE, STEADY_THRESHOLD

History = Mapping[str, Result]
"""One case's results by release, oldest first."""


@dataclass(frozen=True)
class Step:
    old: Result
    new: Result
    arm: Arm
    metric: str
    ratio: Estimate
    p_value: float
    changed_counts: dict[str, list[int]]
    confirmed: bool = False


def steps(history: History, old_release: str, new_release: str) -> Iterator[Step]:
    old, new = history.get(old_release), history.get(new_release)
    if not (old and new and old.record is new.record):
        return
    for before, after in arm_pairs(old.record, old.install.label, new.install.label):
        for metric in metrics_of(after.mode) if before.status == after.status == "ok" else ():
            logs = list(log_ratios(after, before, metric).values())
            if ratio := from_logs(logs):
                counts = changed_counts(before, after)
                yield Step(old, new, after, metric, ratio, p_value(logs), counts)


def judged(candidates: Iterable[Step]) -> list[Step]:
    """Holm's method holds the chance of any false alarm among them to FALSE_ALARM_CHANCE."""
    ordered = sorted(candidates, key=lambda step: step.p_value)
    for rank, step in enumerate(ordered):
        if step.p_value > FALSE_ALARM_CHANCE / (len(ordered) - rank):
            break
        limit = 1 + (STEADY_THRESHOLD if step.metric == "steady_s" else COLD_THRESHOLD)
        ordered[rank] = replace(step, confirmed=not 1 / limit <= step.ratio.value <= limit)
    return sorted(ordered, key=lambda step: -step.ratio.value)
