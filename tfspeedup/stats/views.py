"""Groups stored results by machine and device, since only those can stand in one chart."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tfspeedup.records import Record
from tfspeedup.stats.history import History
from tfspeedup.stats.selection import Result, ranked_results, release_order
from tfspeedup.stats.summary import Summary, summarise
from tfspeedup.stats.sweeps import Curve, curves
from tfspeedup.subjects.catalogue import Workload, family_rank


@dataclass(frozen=True)
class Subject:
    """All that one machine and device measured about one workload."""

    workload: Workload | None
    """None for a user's function."""
    headline: Result
    """The newest release, at the default size if that was measured."""
    curves: list[Curve]
    history: History

    @property
    def record(self) -> Record:
        return self.headline.record

    @cached_property
    def summaries(self) -> list[Summary]:
        return [summarise(self.record, arm) for arm in self.headline.arms]

    def summary(self, mode: str) -> Summary | None:
        """Of the first form."""
        wanted = (self.record.forms[0], mode)
        return next((s for s in self.summaries if (s.arm.form, s.arm.mode) == wanted), None)


@dataclass(frozen=True)
class View:
    machine: str
    device: str
    subjects: list[Subject]
    results: list[Result]

    @cached_property
    def releases(self) -> list[str]:
        current = [result for result in self.results if not result.outdated] or self.results
        return sorted({result.release for result in current}, key=release_order)

    @cached_property
    def newest(self) -> str:
        """The release that the view is about: a listed one, if any was measured."""
        return max(
            self.results, key=lambda r: (not r.outdated, r.standing, release_order(r.release))
        ).release

    def is_current(self, subject: Subject) -> bool:
        headline = subject.headline
        return not headline.outdated and headline.release == self.newest

    def fair_speedups(self, mode: str) -> dict[str, list[float]]:
        """By family, for each workload's first form. Inflated baselines are left out."""
        found = defaultdict(list)
        for subject in filter(self.is_current, self.subjects):
            summary = subject.summary(mode)
            if summary and summary.speedup and not summary.inflated:
                found[subject.record.family].append(summary.speedup.value)
        return dict(found)

    def family_means(self, mode: str) -> dict[str, tuple[float, int]]:
        """The geometric mean, and the number of workloads in it."""
        speedups = self.fair_speedups(mode).items()
        return {family: (statistics.geometric_mean(s), len(s)) for family, s in speedups}


def views(records: Sequence[Record], catalogue: Mapping[str, Workload]) -> list[View]:
    """The one with the most results first."""
    ranked = ranked_results(records, {name: w.version for name, w in catalogue.items()})
    # A history prefers releases that took turns, even to a newer run of one of them.
    for_history = {r.key: r for r in ranked if len(r.record.installs) > 1 and not r.outdated}
    grouped: dict[tuple[str, str], dict[str, list[tuple[Result, Result]]]] = defaultdict(dict)
    for key, result in {result.key: result for result in ranked}.items():
        pair = result, for_history.get(key, result)
        grouped[key.machine, key.device].setdefault(key.name, []).append(pair)
    order = {name: rank for rank, name in enumerate(catalogue)}
    found = []
    for (machine, device), by_workload in grouped.items():
        subjects = [_subject(catalogue, pairs) for pairs in by_workload.values()]
        subjects.sort(key=lambda s: (family_rank(s.record.family), order.get(s.record.workload, 0)))
        results = [result for pairs in by_workload.values() for result, _ in pairs]
        found.append(View(machine, device, subjects, results))
    return sorted(found, key=lambda view: (-len(view.results), view.machine, view.device))


def _subject(catalogue: Mapping[str, Workload], pairs: list[tuple[Result, Result]]) -> Subject:
    record = pairs[0][0].record
    workload = None if record.origin else catalogue.get(record.workload)

    def rank(result: Result) -> tuple[object, ...]:
        is_default = bool(workload and result.record.params == workload.default_params)
        return not result.outdated, result.standing, release_order(result.release), is_default

    headline = max((result for result, _ in pairs), key=rank)
    comparable = [pair for pair in pairs if pair[0].record.version == headline.record.version]
    sizes = [r for r, _ in comparable if r.release == headline.release]
    history = [r for _, r in comparable if r.record.params == headline.record.params]
    history.sort(key=lambda result: release_order(result.release))
    return Subject(workload, headline, curves(sizes), {r.release: r for r in history})
