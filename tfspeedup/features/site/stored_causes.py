"""Finds the stored explanation of a change between releases, and the steps that make it up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tfspeedup.features.site.views import View
from tfspeedup.files import slug
from tfspeedup.output.explanation_text import (
    Story,
    blame_text,
    one_line,
    warm_call_note,
    without_blind_profiles,
)
from tfspeedup.records.record import Arm, Explanation, Record
from tfspeedup.stats.current import release_order
from tfspeedup.stats.history import Step


@dataclass(frozen=True)
class StoredCause:
    step: Step
    record: Record
    """That of the `compare --explain`, which may have run elsewhere."""
    explanation: Explanation

    @property
    def line(self) -> str | None:
        return one_line(self.explanation)

    @property
    def story(self) -> Story:
        return Story("", blame_text(self.explanation), self.explanation)

    @property
    def page(self) -> str:
        step = self.step
        words = [self.record.run, step.new.title, step.rows[1].label, self.explanation.about]
        return f"causes/{slug(' '.join(words))}.html"

    @property
    def is_from_elsewhere(self) -> bool:
        return self.record.machine.fingerprint != self.step.new.record.machine.fingerprint


class StoredCauses:
    def __init__(self, comparisons: Sequence[Record]) -> None:
        self.comparisons = comparisons
        self._arms: dict[object, list[tuple[Record, Arm]]] = defaultdict(list)
        for record in sorted(comparisons, key=lambda record: record.measured_at, reverse=True):
            releases = tuple(install.identity for install in record.installs)
            for arm in record.arms:
                self._arms[_identity(record, arm), releases].append((record, arm))

    def of(self, step: Step) -> StoredCause | None:
        """The newest explanation of that metric. Failing that, one of counts that bear on it."""
        metric = "steady_s" if why_warm(step) else step.metric
        key = _identity(step.new.record, step.arm), (step.old.release, step.new.release)
        found = (
            StoredCause(step, record, explanation)
            for about in ([metric, "counts"] if metric == "steady_s" else [metric])
            for record, arm in self._arms.get(key, [])
            for explanation in map(without_blind_profiles, arm.explanations)
            if explanation.about == about and one_line(explanation)
        )
        return next(found, None)


def _identity(record: Record, arm: Arm) -> tuple[object, ...]:
    case = record.workload, record.origin, record.version, *record.params.items(), record.device
    return *case, arm.form, arm.mode


def why_warm(step: Step) -> str | None:
    """Says so if a first call has changed mostly because every call has."""
    old, new = step.rows
    return warm_call_note(old.arm, new.arm) if step.metric == "first_call_s" else None


def parts_of(step: Step, view: View) -> list[Step]:
    """The confirmed steps from one release to the next that lie within this one, oldest first."""
    first, last = map(release_order, (step.old.release, step.new.release))
    inside = [
        part
        for part in view.confirmed_neighbour_steps.get(step.timing, [])
        if first <= release_order(part.old.release) and release_order(part.new.release) <= last
    ]
    return sorted(inside, key=lambda part: release_order(part.new.release))
