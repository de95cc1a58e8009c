"""The one loop that runs rounds. A command steers it by saying which arms still want samples."""

import itertools
from collections.abc import Callable, Sequence

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.timing.rounds import run_round
from tfspeedup.records import Arm, Record

Wanted = Callable[[Record], Sequence[Arm]]


def until_round(rounds: int) -> Wanted:
    return lambda record: record.arms if record.rounds < rounds else []


def time_rounds(
    measurements: Sequence[Measurement],
    wanted: Wanted,
    progress: Progress,
    activity: str = "Timing",
    on_measured: Callable[[Measurement], None] = lambda measurement: None,
) -> None:
    """Each round covers all cases, so that a case's samples are spread over the whole run."""

    def finished(measurement: Measurement) -> None:
        on_measured(measurement)
        progress.advance(len(work[measurement]))

    for count in itertools.count(1):
        work = {m: arms for m in measurements if (arms := wanted(m.record))}
        if not work:
            return
        progress.expect(sum(map(len, work.values())))
        progress.begin(f"{activity}, round {min(m.record.rounds for m in work) + 1}")
        run_round(work, finished)
        session = measurements[0].session
        if count % session.settings.rounds_per_parent == 0:
            session.close_launchers()
