"""Do the quick commands spend their time better than the released ones?"""

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterator

from tfspeedup.files import write_file
from tfspeedup.stats.estimates import Estimate
from validation.released import checkout_of
from validation.steps import LEDGER, RELEASE, Target, once, tfspeedup

# Today's runs come first and last, so that a drift of the machine's speed favours neither.
ARE_RELEASED = (False, True, True, False)
TINY = """
import tensorflow as tf
def step(x): return tf.nn.conv2d(x, x[0, :3, :3, :, None], 1, "SAME")
def inputs(): return [(tf.fill([1, 32, 32, 3], float(i)),) for i in range(4)]
"""


def _in_turns(name: str, *arguments: str) -> list[list[dict]]:
    """Today's runs of a command, and the released commit's."""
    sides: list[list[dict]] = [[], []]
    for number, released in enumerate(ARE_RELEASED):
        measure = functools.partial(tfspeedup, *arguments, checkout=checkout_of(released))
        sides[released].append(once(f"{name}-{number}", measure))
    return sides


def _speedups(run: dict) -> dict[tuple, Estimate]:
    """Each is over its own form's eager code, which means the same in both commits."""
    return {
        (case["workload"], case.get("form"), mode): Estimate(**result["speedup"])
        for case in run["cases"]
        for mode, result in case["modes"].items()
        if "speedup" in result
    }


def _figures(runs: list[dict]) -> tuple[float, float, float]:
    """Returns the seconds, and the median and the worst half-width, as means over the runs."""
    widths = [[speedup.half_width for speedup in _speedups(run).values()] for run in runs]
    return (
        statistics.mean(run["seconds"] for run in runs),
        statistics.mean(map(statistics.median, widths)),
        statistics.mean(map(max, widths)),
    )


def quick_run() -> Iterator[Target]:
    today, released = _in_turns("quick-precision", "run", "--quick", "--tf", RELEASE)
    values = defaultdict(list)
    for run in (*today, *released):
        for name, speedup in _speedups(run).items():
            values[name].append(speedup.value)
    seconds, median, worst = _figures(today)
    old_seconds, old_median, old_worst = _figures(released)
    ratio = seconds / old_seconds * (median / old_median) ** 2
    yield Target("seconds times squared half-width at most a third", f"{ratio:.2f}", ratio <= 1 / 3)
    found = f"{seconds:.0f} s; released {old_seconds:.0f} s"
    yield Target("a quick run takes at most 3 minutes", found, seconds <= 180)
    found = f"{median:.1%}; released {old_median:.1%}"
    yield Target("median half-width at most 8%", found, median <= 0.08)
    found = f"{worst:.1%}; released {old_worst:.1%}"
    yield Target("worst half-width at most 25%", found, worst <= 0.25)
    holds = [
        not speedup.excludes(statistics.geometric_mean(values[name]))
        for run in today
        for name, speedup in _speedups(run).items()
    ]
    found = f"{sum(holds)} of {len(holds)}"
    yield Target("90% of intervals hold the pooled value", found, statistics.mean(holds) >= 0.9)


def quick_comparison() -> Iterator[Target]:
    write_file(tiny := LEDGER / "tiny.py", TINY)
    arguments = ("compare", "2.21", RELEASE, f"{tiny}:step", "--quick")
    run = once("quick-compare", lambda: tfspeedup(*arguments))
    found = f"{run['outcome']} after {run['seconds']:.0f} s"
    yield Target("one small function gets its verdict in 90 s", found, run["seconds"] <= 90)
