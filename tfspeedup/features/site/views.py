"""Groups results into views. Only the results of one view may stand in one chart.

A view is one machine and device, with either its published results or a user's runs on it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tfspeedup.records.hardware import PUBLISHED_PREFIX
from tfspeedup.records.record import Record
from tfspeedup.stats.alternatives import Alternative, alternatives
from tfspeedup.stats.answers import Answer
from tfspeedup.stats.configs import Variant, variants
from tfspeedup.stats.current import (
    Key,
    Result,
    SubjectKey,
    ranked_results,
    release_order,
    subject_of,
)
from tfspeedup.stats.history import History, Step
from tfspeedup.stats.sweeps import Curve, curves
from tfspeedup.stats.upgrades import Upgrade, upgrades
from tfspeedup.subjects.catalogue import Workload, family_rank

REAL_MODELS = "applications"


@dataclass(frozen=True)
class SubjectView:
    """All that one machine and device measured about one workload."""

    workload: Workload | None
    """None for a user's function, and for a suite that the report was not given."""
    headline: Result
    """The result of the newest release, a listed one if possible, at the largest timed size."""
    sizes: list[Result]
    """That release's result at each measured size, the smallest first."""
    histories: list[History]
    """A history for each size and each version of the code, the most informative first."""

    @property
    def is_built_in(self) -> bool:
        return bool(self.workload and not self.workload.origin)

    @property
    def name(self) -> str:
        return self.headline.name

    @property
    def record(self) -> Record:
        return self.headline.record

    @property
    def answer(self) -> Answer:
        return self.headline.answer

    @property
    def eager_s(self) -> float:
        baseline = self.answer.baseline
        return baseline.steady.value if baseline and baseline.steady else 0

    @property
    def smallest(self) -> Result | None:
        """The result at the smallest size, unless that is the headline."""
        return None if self.sizes[0] is self.headline else self.sizes[0]

    @property
    def history(self) -> History:
        return self.histories[0]

    @cached_property
    def curves(self) -> list[Curve]:
        return curves((result.record.params, result.answer) for result in self.sizes)

    @cached_property
    def alternatives(self) -> list[Alternative]:
        return alternatives(self.answer)

    @property
    def main_alternative(self) -> Alternative | None:
        """The way to contrast. None if the first question is whether to decorate at all."""
        return None if self.record.family == REAL_MODELS else next(iter(self.alternatives), None)


@dataclass(frozen=True)
class View:
    machine: str
    device: str
    is_published: bool
    subjects: list[SubjectView]
    results: list[Result]
    """The most trusted result of each case under each release."""
    ranked: list[Result]
    """Every result, the most trusted last."""
    of_configs: list[Result]
    """The results of runs that compared configurations, the most trusted last."""

    @property
    def asv_machine(self) -> str:
        return PUBLISHED_PREFIX + self.machine if self.is_published else self.machine

    @cached_property
    def configured(self) -> list[list[Variant]]:
        """The configurations that took turns, for each case and release that has any."""
        found = {}
        for result in self.of_configs:
            if rivals := [v for v in variants(result.record) if v.baseline is result.install]:
                found[result.key] = rivals
        order = {name: rank for rank, name in enumerate(self.by_name)}
        return [found[key] for key in sorted(found, key=lambda key: order.get(key.name, -1))]

    @cached_property
    def releases(self) -> list[str]:
        return sorted({result.release for result in self.results}, key=release_order)

    @cached_property
    def newest(self) -> str:
        """The release that the view is about: a listed one, if any was measured."""
        return max(self.results, key=_recency).release

    @cached_property
    def current(self) -> list[SubjectView]:
        return [subject for subject in self.subjects if not subject.headline.outdated]

    @cached_property
    def families(self) -> dict[str, list[SubjectView]]:
        found = defaultdict(list)
        for subject in self.subjects:
            found[subject.record.family].append(subject)
        return dict(found)

    @cached_property
    def by_name(self) -> dict[str, SubjectView]:
        return {subject.name: subject for subject in self.subjects}

    @cached_property
    def own(self) -> list[SubjectView]:
        """A user's functions and suites."""
        return [subject for subject in self.current if not subject.is_built_in]

    @cached_property
    def real_models(self) -> list[SubjectView]:
        """The full-size models. It is empty if none has a speedup."""
        found = [s for s in self.current if s.is_built_in and s.record.family == REAL_MODELS]
        found = [subject for subject in found if not subject.record.baseline]
        return found if any(map(_gain, found)) else []

    @property
    def featured(self) -> list[SubjectView]:
        return self.real_models or self.current or self.subjects

    @cached_property
    def upgrades(self) -> dict[tuple[str, str], Upgrade]:
        return upgrades(self.ranked)

    @cached_property
    def neighbour_upgrades(self) -> list[Upgrade]:
        """The upgrades between releases that are next to each other in some case's history."""
        pairs = {(old.release, new) for old, new in self._neighbours}
        return [upgrade for pair, upgrade in self.upgrades.items() if pair in pairs]

    @cached_property
    def neighbour_steps(self) -> list[Step]:
        """Each case's steps from one of its releases to the next, the worst first."""
        found = (step for upgrade in self.neighbour_upgrades for step in upgrade.steps)
        steps = [step for step in found if (step.old.key, step.new.release) in self._neighbours]
        return sorted(steps, key=lambda step: -step.ratio.value)

    @cached_property
    def confirmed_neighbour_steps(self) -> dict[tuple[object, ...], list[Step]]:
        """The confirmed ones of `neighbour_steps`, by what was timed."""
        found = defaultdict(list)
        for step in self.neighbour_steps:
            if step.confirmed:
                found[step.timing].append(step)
        return dict(found)

    @cached_property
    def shown(self) -> list[Result]:
        """Every result that a page, a plot or the explorer draws on. The downloads hold these."""
        lists = [
            self.results,
            self.of_configs,
            *(subject.sizes for subject in self.subjects),
            *(history.values() for subject in self.subjects for history in subject.histories),
            *(case for upgrade in self.upgrades.values() for case in upgrade.cases),
        ]
        return list({id(result): result for some in lists for result in some}.values())

    def steps_since_first_release(self, subject: SubjectView) -> list[Step]:
        """The steps of its main history, each from the oldest release that has that timing."""
        wanted = next(iter(subject.history.values()))
        return self._steps_since_first_release.get((wanted.title, wanted.record.version), [])

    @cached_property
    def _steps_since_first_release(self) -> dict[tuple[object, ...], list[Step]]:
        """The steps from each timing's oldest release, by the case's title and version."""
        starts: dict[object, str] = {}
        found = defaultdict(list)
        for upgrade in self.upgrades.values():
            for step in upgrade.steps:
                if starts.setdefault(step.timing, upgrade.old) == upgrade.old:
                    found[step.timing[:2]].append(step)
        return dict(found)

    @cached_property
    def _neighbours(self) -> set[tuple[Key, str]]:
        """Each case under each release, with the next release that it took turns with.

        A release that was measured alone is skipped, so that it hides no change across it.
        """
        partners: dict[Key, list[str]] = defaultdict(list)
        for upgrade in self.upgrades.values():
            for old, new in upgrade.cases:
                partners[old.key].append(new.release)
        return {(key, later[0]) for key, later in partners.items()}


def views(
    records: Sequence[Record],
    catalogue: Mapping[str, Workload],
    suites: Sequence[Workload] = (),
    are_published: bool = False,
) -> list[View]:
    """Group records into views: first those with real models, then by their current cases."""
    known = {(w.origin, w.name): w for w in (*catalogue.values(), *suites)}
    grouped: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in ranked_results(records, known.values()):
        grouped[result.machine, result.record.device].append(result)
    found = [_view(*place, are_published, grouped[place], known) for place in sorted(grouped)]

    def interest(view: View) -> tuple[bool, int, int]:
        cases = sum(len(subject.sizes) for subject in view.current)
        return bool(view.real_models), cases, len(view.results)

    return sorted(found, key=interest, reverse=True)


def _view(
    machine: str,
    device: str,
    is_published: bool,
    ranked: list[Result],
    known: Mapping[SubjectKey, Workload],
) -> View:
    # A run of configurations has a page of its own. Its first one fills gaps among the other runs.
    of_configs = [result for result in ranked if variants(result.record)]
    ranked = [result for result in ranked if not variants(result.record)]
    taken = {result.key for result in ranked if not result.outdated}
    ranked += (
        result
        for result in of_configs
        if result.key not in taken
        if any(variant.baseline is result.install for variant in variants(result.record))
    )
    by_name: dict[str, list[Result]] = defaultdict(list)
    for result in ranked:
        by_name[result.name].append(result)
    order = {key: rank for rank, key in enumerate(known)}

    def place(subject: SubjectView) -> tuple[object, ...]:
        family = subject.record.family
        rank = order.get(subject_of(subject.record), len(order))
        return family != REAL_MODELS, family_rank(family), family, rank, subject.name

    subjects = sorted((_subject(found, known) for found in by_name.values()), key=place)
    return View(machine, device, is_published, subjects, _best(ranked), ranked, of_configs)


def _gain(subject: SubjectView) -> float:
    best = subject.answer.best
    return best.fair_speedup.value if best and best.fair_speedup else 0


def _best(ranked: list[Result]) -> list[Result]:
    return list({result.key: result for result in ranked}.values())


def _recency(result: Result) -> tuple[object, ...]:
    return not result.outdated, result.standing, release_order(result.release)


def size_of(result: Result) -> list[int]:
    return list(result.record.params.values())


def _subject(ranked: list[Result], known: Mapping[SubjectKey, Workload]) -> SubjectView:
    newest = max(reversed(ranked), key=_recency)
    comparable = [result for result in ranked if result.record.version == newest.record.version]
    sizes = sorted((r for r in _best(comparable) if r.release == newest.release), key=size_of)
    headline = max(reversed(sizes), key=lambda r: (bool(r.answer.best), bool(r.answer.baseline)))
    return SubjectView(known.get(subject_of(newest.record)), headline, sizes, _histories(ranked))


def _histories(ranked: list[Result]) -> list[History]:
    """Make a history for each version and size of a workload.

    For each release, a run in which several releases took turns is preferred to a newer run alone.
    """
    found: dict[object, dict[str, Result]] = defaultdict(dict)
    for result in sorted(ranked, key=lambda r: (release_order(r.release), len(r.record.installs))):
        found[result.record.version, result.key.params][result.release] = result

    def interest(history: History) -> tuple[object, ...]:
        first = next(iter(history.values()))
        return len(history) > 1, not first.outdated, len(history), size_of(first)

    return sorted(found.values(), key=interest, reverse=True)
