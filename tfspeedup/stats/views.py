"""Groups stored results by machine and device, since only those can stand in one chart."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tfspeedup.records import Record
from tfspeedup.stats.history import History
from tfspeedup.stats.selection import Result, best_results, release_order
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
        return sorted({result.install.release for result in current}, key=release_order)

    def is_current(self, subject: Subject) -> bool:
        headline = subject.headline
        return not headline.outdated and headline.install.release == self.releases[-1]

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
    versions = {record.workload: record.version for record in records if record.command == "run"}
    versions |= {name: workload.version for name, workload in catalogue.items()}
    paired = best_results([record for record in records if len(record.installs) > 1], versions)
    # A history prefers releases that took turns, even to a newer run of one of them.
    for_history = {key: result for key, result in paired.items() if not result.outdated}
    grouped: dict[tuple[str, str], dict[str, list[tuple[Result, Result]]]] = defaultdict(dict)
    for key, result in best_results(records, versions).items():
        pair = result, for_history.get(key, result)
        grouped[key.machine, key.device].setdefault(key.workload, []).append(pair)
    order = {name: rank for rank, name in enumerate(catalogue)}
    found = []
    for (machine, device), by_workload in grouped.items():
        subjects = [_subject(catalogue.get(name), pairs) for name, pairs in by_workload.items()]
        subjects.sort(key=lambda s: (family_rank(s.record.family), order.get(s.record.workload, 0)))
        results = [result for pairs in by_workload.values() for result, _ in pairs]
        found.append(View(machine, device, subjects, results))
    return sorted(found, key=lambda view: (-len(view.results), view.machine, view.device))


def _subject(workload: Workload | None, pairs: list[tuple[Result, Result]]) -> Subject:
    def rank(result: Result) -> tuple[object, ...]:
        is_default = bool(workload and result.record.params == workload.default_params)
        return not result.outdated, release_order(result.install.release), is_default

    headline = max((result for result, _ in pairs), key=rank)
    comparable = [pair for pair in pairs if pair[0].record.version == headline.record.version]
    sizes = [r for r, _ in comparable if r.install.release == headline.install.release]
    history = [r for _, r in comparable if r.record.params == headline.record.params]
    history.sort(key=lambda result: release_order(result.install.release))
    return Subject(workload, headline, curves(sizes), {r.install.release: r for r in history})
