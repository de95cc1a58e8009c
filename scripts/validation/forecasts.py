"""Is a forecast near what a graph really gains?

`python -m validation.forecasts FILE.py...` adds further programs to `against_fixed_versions`.
Each has a `step` that cannot be traced, its `fixed` version, and `inputs`.
"""

import dataclasses
import math
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import Session, Settings, open_session
from tfspeedup.engine.timing.scheduler import time_rounds, until_round
from tfspeedup.features.check.checking import check_settings
from tfspeedup.features.check.forecast import forecast
from tfspeedup.files import slug
from tfspeedup.stats.estimates import estimate, ratio
from tfspeedup.subjects.functions import function_subject
from tfspeedup.subjects.selection import select_subjects
from tfspeedup.subjects.subject import Subject
from tfspeedup.vetting.arms import Vetter
from validation.steps import HERE, RELEASE, Target, once, tensorflow, timed

UNTRACEABLE = HERE / "programs" / "untraceable.py"
# The other two families run datasets and strategies.
FAMILIES = ("containers", "scalars", "vectorize", "autograph", "state", "models")
ROUNDS = 3
SETTINGS = dataclasses.replace(check_settings(Settings(pinned=False)), rounds_per_parent=100)


def _vetted(session: Session, subject: Subject, modes: Sequence[str]) -> Measurement:
    measurement = Measurement.new(session, subject, [tensorflow()], "forecast", "check")
    vetter = Vetter(measurement, tensorflow())
    for mode in modes:
        vetter.run(next(iter(subject.modes_by_form)), mode)
    vetter.discard_values()
    return measurement


def _beside_the_truth(*measurements: Measurement) -> dict[str, Any]:
    """The truth is the speed of the last arm over that of the first."""
    eager, fast = measurements[0].record.arms[0], measurements[-1].record.arms[-1]
    if fast.status != "ok" or (fast.counts and fast.counts.later_traces):
        return {}
    time_rounds(measurements, until_round(ROUNDS), Progress())
    before, after = (estimate(arm, "steady_s") for arm in (eager, fast))
    assert before and after, (eager.reason, fast.reason)
    found = forecast(measurements[0], eager, Progress(), most_compiled=-1)
    paired = ratio(eager, fast) if len(measurements) == 1 else None
    measured = paired.value if paired else before.value / after.value
    return {"measured": measured, **dataclasses.asdict(found)}


def _case(session: Session, subject: Subject) -> dict[str, Any]:
    return _beside_the_truth(_vetted(session, subject, ["eager", "graph"]))


def against_the_catalogue(families: Sequence[str] = FAMILIES) -> Iterator[Target]:
    subjects = [
        subject
        for subject in select_subjects(list(families))
        if {"eager", "graph"} <= set(next(iter(subject.modes_by_form.values())))
    ]
    with open_session(SETTINGS, print) as session:
        results = [once(f"forecast-{slug(s.title)}", partial(_case, session, s)) for s in subjects]
    cases = [r for r in results if r and not re.search("tf.data|strategy", r["obstacle"] or "")]
    errors = [
        math.exp(abs(math.log(r["graph"]["value"] / r["measured"]))) for r in cases if r["graph"]
    ]
    median, near = statistics.median(errors), sum(error <= 1.3 for error in errors)
    yield Target("a forecast is within 10% at the median", f"{median - 1:.0%}", median <= 1.1)
    yield Target("90% are within 1.3x", f"{near} of {len(errors)}", near >= 0.9 * len(errors))
    given = f"{len(errors)} of {len(cases)}"
    yield Target("95% of cases get a figure", given, len(errors) >= 0.95 * len(cases))


def against_applications() -> Iterator[Target]:
    return against_the_catalogue(["applications"])


def _pair(session: Session, file: Path, prefix: str) -> dict[str, Any]:
    step, fixed = (
        _vetted(session, function_subject(f"{file}:{prefix}{name}", f"{prefix}inputs"), ["eager"])
        for name in ("step", "fixed")
    )
    assert fixed.record.arms[0].status == "ok", fixed.record.arms[0].reason
    return _beside_the_truth(step, fixed)


def against_fixed_versions(further: Sequence[Path] = ()) -> Iterator[Target]:
    names = re.findall(r'^    "(\w+)": ', UNTRACEABLE.read_text(encoding="utf-8"), re.MULTILINE)
    programs = [*((UNTRACEABLE, f"{name}.") for name in names), *((file, "") for file in further)]
    with open_session(SETTINGS, print) as session:
        results = [
            once(
                f"forecast-fixed-{slug(prefix or file.stem)}", partial(_pair, session, file, prefix)
            )
            for file, prefix in programs
        ]
    held = sum(
        bool(r.get("graph")) and r["graph"]["low"] <= r["measured"] <= r["graph"]["high"]
        for r in results
    )
    found = f"{held} of {len(results)}"
    yield Target("the range holds the fixed gain, 17 in 20", found, held >= 0.85 * len(results))


def resnet() -> Iterator[Target]:
    command = [sys.executable, "-m", "tfspeedup", "check", "resnet50_training", "--forecast"]
    seconds, _ = once("forecast-resnet", partial(timed, *command, "--tf", RELEASE))
    yield Target("a ResNet-50 step is forecast in 30 s", f"{seconds:.0f} s", seconds <= 30)


if __name__ == "__main__":
    print(*against_fixed_versions([Path(name).resolve() for name in sys.argv[1:]]))
