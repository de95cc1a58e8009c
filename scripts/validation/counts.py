"""Which of the published history's regressions would `compare --counts` have caught?"""

import functools
import resource
from collections.abc import Iterator

from tfspeedup import paths
from tfspeedup.features.site.contents import read_contents
from tfspeedup.stats.history import Step
from tfspeedup.stats.pairs import COUNT_THRESHOLD, grown_counts
from validation.steps import RELEASE, Target, once, tfspeedup

REPEATED = ("train_on_batch", "mlp_inference", "cached_traces", "forward_jvp", "bool_flag")


@functools.cache
def _published_steps() -> list[Step]:
    """List the changes between neighbouring releases, as the site does."""
    contents = read_contents(paths.SUITE / "results")
    return contents.history_for(contents.views[0]).neighbour_steps


def published_regressions() -> list[Step]:
    """The largest first."""
    return [step for step in _published_steps() if step.confirmed and step.ratio.value > 1]


def _fails_the_gate(step: Step) -> bool:
    """Judge by the counts that were stored with the times."""
    old = step.old.record.arm(step.old.install.label, step.arm.form, step.arm.mode)
    assert old
    return bool(grown_counts(old, step.arm, COUNT_THRESHOLD))


def _share(chosen: list[Step]) -> str:
    caught = sum(map(_fails_the_gate, chosen))
    return f"{caught} of {len(chosen)} ({caught / max(len(chosen), 1):.0%})"


def share_caught() -> Iterator[Target]:
    """These are to be published, and have no target but that there is something to count."""
    slower = published_regressions()
    per_call = [step for step in slower if step.metric == "steady_s"]
    others = [s for s in _published_steps() if s.metric == "steady_s" and s not in slower]
    groups = {
        "confirmed regressions": slower,
        "those in the time per call": per_call,
        "those of 1.5x or more per call": [step for step in per_call if step.ratio.value >= 1.5],
        "those in the first call or tracing": [step for step in slower if step not in per_call],
        "modes with no confirmed regression per call": others,
        "those whose interval per call is below 1.03x": [s for s in others if s.ratio.high < 1.03],
    }
    for name, chosen in groups.items():
        yield Target(f"the counts fail {name}", _share(chosen), bool(per_call))


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _one_function() -> dict[str, float]:
    before = _child_seconds()
    target = f"{paths.SUITE / 'examples' / 'descent.py'}:step"
    found = tfspeedup("compare", RELEASE, RELEASE, target, "--counts")
    return {"wall": found["seconds"], "cpu": _child_seconds() - before}


def speed_and_repeats() -> Iterator[Target]:
    took = once("counts-speed", _one_function)
    said = f"{took['wall']:.0f} s, and {took['cpu']:.0f} s of CPU"
    yield Target("the counts of one function take under 30 s", said, took["wall"] < 30)
    same = once(
        "counts-identical", lambda: tfspeedup("compare", RELEASE, RELEASE, *REPEATED, "--counts")
    )
    said = f"{len(same['changes'])} counts differ over {len(REPEATED)} workloads"
    yield Target("identical installs have identical counts", said, not same["changes"])
