"""`compare --explain`: finds the causes of each confirmed change, after the verdicts are fixed."""

from collections.abc import Callable, Sequence

from tfspeedup.advice.blame import blame
from tfspeedup.advice.causes import explain_profiles
from tfspeedup.commands.explain.profiles import Profiling
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.worker import WorkerError
from tfspeedup.records import Explanation
from tfspeedup.stats.changes import Pair, compare_records, things_to_explain


def explain_changes(
    measurements: Sequence[Measurement],
    progress: Progress,
    on_explained: Callable[[Measurement], None] = lambda measurement: None,
) -> None:
    work = {
        measurement: wanted
        for measurement in measurements
        if (wanted := things_to_explain(compare_records([measurement.record])))
        if not any(arm.explanations for arm in measurement.record.arms)  # done before a resume
    }
    progress.expect(sum(map(len, work.values())))
    for measurement, wanted in work.items():
        progress.begin(f"Explaining {measurement.subject.title}")
        measurement.session.launchers(measurement.environments)
        for pair, is_worse in wanted:
            pair.new.explanations = _from_profiles(measurement, pair, is_worse)
            progress.advance(1)
        on_explained(measurement)


def _from_profiles(
    measurement: Measurement, pair: Pair, is_worse: dict[str, bool]
) -> list[Explanation]:
    profiling = Profiling(measurement, pair)
    try:
        profiling.run(is_worse)
    except WorkerError as error:
        note = f"It could not be profiled: {error}"
        return [Explanation(about=about, notes=[note]) for about in is_worse]
    found = [
        explain_profiles(*profiling.profiles, about, worse, pair.grown_counts)
        for about, worse in is_worse.items()
    ]
    for explanation in found:
        explanation.notes += profiling.notes
        blame(explanation, profiling.differing())
    return found
