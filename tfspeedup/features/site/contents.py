"""What a site is about, and where on it each machine and device has its pages."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tfspeedup.errors import InputError
from tfspeedup.features.site.stored_causes import StoredCauses
from tfspeedup.features.site.views import SubjectView, View, size_of, views
from tfspeedup.files import slug
from tfspeedup.records.record import Record
from tfspeedup.records.store import read_published, read_records
from tfspeedup.stats.current import Result, SubjectKey, is_usable, subject_of, without_inputs
from tfspeedup.stats.upgrades import Upgrade
from tfspeedup.subjects.catalogue import Workload, workloads
from tfspeedup.subjects.functions import function_subject
from tfspeedup.subjects.selection import target_workloads
from tfspeedup.subjects.sources import digest


@dataclass(frozen=True)
class Contents:
    views: list[View]
    """The published views come first, so that no run of a user's moves one of their pages."""
    workloads: list[Workload]
    """The workloads that the reader expects, whether or not they were measured."""
    published_causes: StoredCauses
    own_causes: StoredCauses
    repository: str | None = None
    """The address of the project's repository, if the report was given one."""

    def folder_of(self, view: View) -> str:
        """Return the folder of a view's pages. The first view has the top of the site."""
        if view is self.views[0]:
            return ""
        parent = "published" if view.is_published else "machines"
        return f"{parent}/{slug(f'{view.machine}-{view.device}')}/"

    def title_of(self, view: View) -> str:
        """Name a view, and say whose results it has if the site has published ones too."""
        place = f"{view.machine}, {view.device.upper()}"
        if not self.views[0].is_published:
            return place
        return f"{place} ({'published' if view.is_published else 'your runs'})"

    def causes(self, are_published: bool) -> StoredCauses:
        return self.published_causes if are_published else self.own_causes

    def history_for(self, view: View) -> View:
        """Return the view itself if it compares releases, or else the one that compares most."""
        return view if view.upgrades else max([view, *self.views], key=lambda v: len(v.upgrades))

    def history_of(self, view: View, name: str) -> View | None:
        """Return the view that has a workload under several releases, this one if it does."""
        known = (other for other in [view, *self.views] if name in other.by_name)
        return next((other for other in known if len(other.by_name[name].history) > 1), None)

    def configs_for(self, view: View) -> View:
        """Return the view itself if it compares configurations, or else the first that does."""
        return next((other for other in [view, *self.views] if other.configured), view)

    def sizes_elsewhere(self, subject: SubjectView) -> Iterator[tuple[View, list[Result]]]:
        """Each view that has sizes of this workload which its own view lacks, with those sizes."""
        own = [result.record.params for result in subject.sizes]
        for view in self.views:
            sizes = view.by_name[subject.name].sizes if subject.name in view.by_name else []
            if more := [r for r in sizes if r.record.params not in own and not r.outdated]:
                yield view, more

    def at_largest(self, view: View, subject: SubjectView) -> SubjectView:
        """Add the larger sizes that only another machine has, since the gain fades with size.

        It is for headlines. Its times are of several machines, so they make no curve.
        """
        own = subject.headline
        larger = [
            result
            for other, sizes in self.sizes_elsewhere(subject)
            if (other.is_published, other.device) == (view.is_published, view.device)
            for result in sizes
            if result.release == own.release and result.answer.best
            if size_of(result) > size_of(own)
        ]
        if not larger:
            return subject
        larger.sort(key=size_of)
        return replace(subject, headline=larger[-1], sizes=[*subject.sizes, *larger])

    def view_of(self, result: Result) -> View:
        return next(v for v in self.views if any(result is other for other in v.ranked))

    def featured(self, view: View) -> list[SubjectView]:
        """The workloads of a front page, each at its largest size. The longest model is first."""
        found = [self.at_largest(view, subject) for subject in view.featured]
        return sorted(found, key=lambda subject: -subject.eager_s) if view.real_models else found

    def slower_elsewhere(self, upgrade: Upgrade) -> Iterator[tuple[View, list[str]]]:
        """Each view in which the same upgrade slows workloads that this one did not compare."""
        for view in self.views:
            other = view.upgrades.get((upgrade.old, upgrade.new))
            slower = other.steps_that_are("slower") if other else []
            if names := {step.new.name for step in slower} - upgrade.compared:
                yield view, sorted(names)


def read_contents(
    results: Path, targets: Sequence[str] = (), repository: str | None = None
) -> Contents:
    """Read the results of these targets, or with no target all that are stored."""
    # The pattern leaves out a password or a token, and all that could end a link or a citation.
    if repository and not re.fullmatch(r"https?://[\w.:-]+(/[\w./~+-]*)?", repository):
        raise InputError("--repository takes a web address, as in https://HOST/OWNER/NAME.")
    named: dict[SubjectKey, Workload] = {}
    wanted: set[SubjectKey] = set()
    for target in targets:
        if chosen := target_workloads(target):
            named |= {(workload.origin, workload.name): workload for workload in chosen}
        else:
            function = function_subject(target)
            wanted.add((function.origin, function.workload))
    wanted |= named.keys()
    published, own = (
        [record for record in read(results) if not targets or _target_of(record) in wanted]
        for read in (read_published, read_records)
    )
    named = {key: _as_measured(workload, [*published, *own]) for key, workload in named.items()}
    suites = list(named.values())
    found = [
        *views(published, workloads(), suites, are_published=True),
        *views(own, workloads(), suites),
    ]
    if not found:
        words = shlex.join(targets)
        missing = f"results for {words}" if words else "results"
        raise InputError(
            f"There are no {missing} under {results}. "
            f"`tfspeedup run {words or '--quick'}` makes some."
        )
    has_built_in = any(subject.is_built_in for view in found for subject in view.subjects)
    expected = workloads() if has_built_in and not targets else named
    return Contents(
        found,
        list(expected.values()),
        StoredCauses([record for record in published if record.gate]),
        StoredCauses([record for record in own if record.gate]),
        repository,
    )


def _target_of(record: Record) -> SubjectKey:
    """Return a record's target. A function is one, whichever --inputs it was given."""
    origin, name = subject_of(record)
    return origin, without_inputs(name)[0]


def _as_measured(workload: Workload, records: Sequence[Record]) -> Workload:
    """Gives a user's workload the version of its last run, if its file has not changed since.

    That version also covers helper modules, which only a run can find.
    """
    wanted = (workload.origin, workload.name), digest(str(workload.path))
    runs = [r for r in records if is_usable(r) and (subject_of(r), r.source_digest) == wanted]
    return replace(workload, version=runs[-1].version) if runs else workload
