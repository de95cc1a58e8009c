"""Are the times right, and are the intervals honest?"""

import contextlib
import functools
import math
import os
import statistics
import subprocess
import sysconfig
from collections import defaultdict
from collections.abc import Iterator

from tfspeedup import paths
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.session import Settings, open_session
from tfspeedup.engine.timing.heat import Heat
from tfspeedup.engine.timing.stopwatch import Entry, Stopwatch
from tfspeedup.engine.worker import Worker
from tfspeedup.stats.estimates import Estimate, from_logs
from tfspeedup.subjects.selection import select_subjects
from validation.released import checkout_of
from validation.steps import HERE, RELEASE, Target, once, tensorflow, tfspeedup

TIMEIT_CASES = ("tuple_maximum", "forward_jvp")
TIMEIT_ROUNDS = 8
TIMEIT_TURNS = 40
FIVE_CASES = ("tuple_maximum", "bool_flag", "one_device_step", "forward_jvp", "mlp_inference")
REPEATS = 10
RELEASED_AFTER = (1, 4, 7)


def _timeit_round(number: int) -> dict[str, float]:
    """Give each arm's median, over turns, of log(engine / timeit)."""
    install = tensorflow()
    bare = subprocess.Popen(
        [install.python, HERE / "bare_timeit.py", sysconfig.get_path("purelib")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": f"{paths.SUITE}{os.pathsep}{HERE.parent}"},
        text=True,
    )

    def loop(arm: str) -> float:
        assert bare.stdin and bare.stdout
        print(arm, file=bare.stdin, flush=True)
        return float(bare.stdout.readline())

    logs = {}
    with bare, open_session(Settings(), print) as session:
        for case in select_subjects(TIMEIT_CASES):
            measurement = Measurement.new(session, case, [install], "timeit", "run")
            for mode in case.modes_by_form[None]:
                name = f"{case.workload} {mode}"
                loop(name)
                arm = measurement.add_arm(install, None, mode)
                watch = Stopwatch(Worker(measurement, arm), Entry(arm))
                with contextlib.closing(Heat([watch], number, 0)) as heat:
                    list(heat.start(on_gpu=False))
                    loops = []
                    for _ in range(TIMEIT_TURNS):
                        heat.take_turn()
                        loops.append(loop(name))
                    heat.collect()
                turns = zip(arm.samples[0].blocks, loops, strict=True)
                logs[name] = statistics.median(math.log(ours / bare) for ours, bare in turns)
    return logs


def against_timeit() -> Iterator[Target]:
    rounds = [
        once(f"timeit-{n}", functools.partial(_timeit_round, n)) for n in range(TIMEIT_ROUNDS)
    ]
    for arm in rounds[0]:
        ratio = from_logs([logs[arm] for logs in rounds])
        assert ratio
        found = f"{ratio.value:.3f} ({ratio.low:.3f} to {ratio.high:.3f})"
        yield Target(f"{arm} within 5% of timeit", found, abs(ratio.value - 1) <= 0.05)


def default_run(number: int, released: bool = False) -> dict:
    arguments = ("run", *FIVE_CASES, "--tf", RELEASE)
    step = f"intervals-{number}{'-released' if released else ''}"
    return once(step, lambda: tfspeedup(*arguments, checkout=checkout_of(released)))


def _runs_in_turns() -> tuple[list[dict], list[dict]]:
    """Today's, and between them fewer of the released commit's."""
    today, released = [], []
    for number in range(REPEATS):
        today.append(default_run(number))
        if number in RELEASED_AFTER:
            released.append(default_run(number, released=True))
    return today, released


def _speedups(runs: list[dict]) -> list[list[Estimate]]:
    """Collect the speedups of all the runs, for each mode of each case."""
    found = defaultdict(list)
    for case in (case for run in runs for case in run["cases"]):
        for mode, result in case["modes"].items():
            if "speedup" in result:
                found[case["workload"], mode].append(Estimate(**result["speedup"]))
    return list(found.values())


def _holding(runs: list[dict]) -> list[bool]:
    return [
        not estimate.excludes(statistics.geometric_mean(other.value for other in repeats))
        for repeats in _speedups(runs)
        for estimate in repeats
    ]


def _half_widths(runs: list[dict]) -> list[float]:
    return [estimate.half_width for repeats in _speedups(runs) for estimate in repeats]


def interval_coverage() -> Iterator[Target]:
    both = _runs_in_turns()
    holds, before = map(_holding, both)
    found = f"{sum(holds)} of {len(holds)}; released {sum(before)} of {len(before)}"
    yield Target("90% of intervals hold the pooled value", found, statistics.mean(holds) >= 0.9)
    width, old = (statistics.median(_half_widths(runs)) for runs in both)
    yield Target("median half-width at most 5%", f"{width:.1%}; released {old:.1%}", width <= 0.05)


def precision_per_minute() -> Iterator[Target]:
    mean = statistics.geometric_mean
    both = _runs_in_turns()
    seconds, old_seconds = (mean(run["seconds"] for run in side) for side in both)
    width, old_width = (mean(_half_widths(side)) for side in both)
    ratio = seconds / old_seconds * (width / old_width) ** 2
    found = f"{ratio:.2f}: {seconds:.0f} s and {width:.1%}"
    found += f"; released {old_seconds:.0f} s and {old_width:.1%}"
    # Only today's intervals reach lower for a tiny call's bias, so upper halves show the noise.
    upper, old_upper = (
        mean(each.high / each.value - 1 for repeats in _speedups(side) for each in repeats)
        for side in both
    )
    found += f"; upper halves {upper:.1%} against {old_upper:.1%}"
    goal = "seconds times squared half-width at most two thirds of the released"
    yield Target(goal, found, ratio <= 2 / 3)
