"""`compare --explain`: finds the causes of each confirmed change, after the verdicts are fixed."""

from collections.abc import Mapping, Sequence

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.features.explain.crossed_environments import Side, other_builds
from tfspeedup.features.explain.crossings import Crossings
from tfspeedup.features.explain.profiles import Profiling, project_name
from tfspeedup.features.explain.questions import Inquiry, Question
from tfspeedup.features.explain.trees.packages import Code, Differing, differing_packages
from tfspeedup.records.configs import config_text
from tfspeedup.stats.changes import compare_records, things_to_explain
from tfspeedup.stats.pairs import Pair

Wanted = Sequence[tuple[Pair, dict[str, bool]]]


def explain_changes(measurements: Sequence[Measurement], progress: Progress) -> None:
    """Adds the explanations to each new arm."""
    work: Mapping[Measurement, Wanted] = {
        measurement: wanted
        for measurement in measurements
        if (wanted := things_to_explain(compare_records([measurement.record])))
        if not any(arm.explanations for arm in measurement.record.arms)  # saved before a resume
    }
    if not work:
        return
    progress.expect(sum(map(len, work.values())))
    first = next(iter(work))
    first.session.launchers(first.environments)
    old, new = (
        Side.of(environment, install.versions["python"])
        for environment, install in zip(first.environments, first.record.installs, strict=True)
    )
    project = project_name(first.environments)
    known = _known_to_differ(old, new, project)
    inquiries = [_profiled(case, wanted, known, progress) for case, wanted in work.items()]
    Crossings(old, new, project, progress).answer(inquiries)
    for inquiry in inquiries:
        inquiry.settle()


def _known_to_differ(old: Side, new: Side, project: str | None) -> Differing:
    """The packages that differ even if no profile shows it, as when only their data changed."""
    before, after = Code(old.versions), Code(new.versions)
    names = [*differing_packages(before, after), *other_builds(old, new)]
    if old.environment.revision or new.environment.revision:
        names.append(project)
    found = {name: (before.version(name), after.version(name)) for name in names}
    ours, theirs = (config_text(side.environment.config) for side in (old, new))
    return found | ({"the configuration": (ours, theirs)} if ours != theirs else {})


def _profiled(
    measurement: Measurement, wanted: Wanted, known: Differing, progress: Progress
) -> Inquiry:
    progress.begin(f"Explaining {measurement.subject.title}")
    differing, profilings = dict(known), []
    for pair, is_worse in wanted:
        profilings.append(profiling := Profiling(measurement, pair))
        profiling.run(is_worse)
        if profiling.is_complete:
            differing |= differing_packages(*(profile.code for profile in profiling.profiles))
        progress.advance(1)
    questions = [
        Question(profiling, about, worse, differing)
        for profiling, (_, is_worse) in zip(profilings, wanted, strict=True)
        for about, worse in is_worse.items()
    ]
    return Inquiry(measurement, differing, questions)
