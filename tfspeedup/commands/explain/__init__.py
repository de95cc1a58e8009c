"""`compare --explain`: finds the causes of each confirmed change, after the verdicts are fixed."""

from collections.abc import Callable, Collection, Sequence

from tfspeedup.advice.blame import blame, sole_causes
from tfspeedup.advice.causes import explain_profiles
from tfspeedup.commands.explain.crossings import Crossings, Question
from tfspeedup.commands.explain.profiles import Profiling, project_name
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.worker import WorkerError
from tfspeedup.environments.overlays import installed_in
from tfspeedup.probe.profiling.names import package_name
from tfspeedup.records import Explanation
from tfspeedup.stats.changes import Pair, compare_records, things_to_explain
from tfspeedup.stats.profiles.code import Code, Differing, differing_packages


def explain_changes(
    measurements: Sequence[Measurement],
    progress: Progress,
    on_explained: Callable[[Measurement], None],
) -> None:
    for measurement in measurements:
        wanted = things_to_explain(compare_records([measurement.record]))
        is_done = any(arm.explanations for arm in measurement.record.arms)  # before a resume
        if wanted and not is_done:
            progress.begin(f"Explaining {measurement.subject.title}")
            explain_case(measurement, wanted, progress)
            on_explained(measurement)


def explain_case(
    measurement: Measurement, wanted: Sequence[tuple[Pair, dict[str, bool]]], progress: Progress
) -> None:
    """Adds an explanation to the new arm for each thing that is wanted of a pair."""
    progress.expect(len(wanted))
    measurement.session.launchers(measurement.environments)
    project = project_name(measurement.environments)
    differing = _known_to_differ(measurement, project)
    profiled = []
    for pair, is_worse in wanted:
        profiling = Profiling(measurement, pair)
        profiling.run(is_worse)
        profiled += [(profiling, about, worse) for about, worse in is_worse.items()]
        differing |= differing_packages(*(profile.code for profile in profiling.profiles))
        progress.advance(1)
    questions = [
        Question(p.pair, _explained(p, about, worse, differing)) for p, about, worse in profiled
    ]
    if len(differing) > 1:
        Crossings(measurement, differing, project, progress).answer(questions)
    for question, (profiling, about, worse) in zip(questions, profiled, strict=True):
        found = question.explanation
        if packages := sole_causes(found):  # what other code gained is then their doing too
            narrowed = _explained(profiling, about, worse, packages)
            found.causes, found.flames = narrowed.causes, narrowed.flames
        blame(found, differing)
        question.pair.new.explanations.append(found)


def _explained(
    profiling: Profiling, about: str, is_worse: bool, differing: Collection[str | None]
) -> Explanation:
    found = Explanation(about=about, is_improvement=not is_worse)
    if profiling.is_complete:
        old, new = profiling.profiles
        found = explain_profiles(old, new, about, is_worse, profiling.pair.grown_counts, differing)
    found.notes += profiling.notes
    return found


def _known_to_differ(
    measurement: Measurement, project: str | None
) -> dict[str | None, tuple[str, str]]:
    """Whatever the profiles saw. Revisions may differ in data, or in code that only imports run."""
    environments = measurement.environments
    old, new = (
        {package_name(name): v for name, v in installed_in(e.python).versions.items()}
        | {"python": install.versions["python"]}
        for e, install in zip(environments, measurement.record.installs, strict=True)
    )
    codes = Code(old), Code(new)
    found = differing_packages(*codes)
    if any(environment.revision for environment in environments):
        found[project] = codes[0].version(project), codes[1].version(project)
    return found
