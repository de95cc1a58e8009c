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
from validation.steps import HERE, RELEASE, Target, once, tensorflow, tfspeedup

TIMEIT_CASES = ("tuple_maximum", "forward_jvp")
TIMEIT_ROUNDS = 8
TIMEIT_TURNS = 40
FIVE_CASES = ("tuple_maximum", "bool_flag", "one_device_step", "forward_jvp", "mlp_inference")
REPEATS = 10


def _timeit_round(number: int) -> dict[str, float]:
    """For each arm, the median over turns of log(engine / timeit)."""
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


def default_run(number: int) -> dict:
    return once(f"intervals-{number}", lambda: tfspeedup("run", *FIVE_CASES, "--tf", RELEASE))


def interval_coverage() -> Iterator[Target]:
    speedups = defaultdict(list)
    for number in range(REPEATS):
        for case in default_run(number)["cases"]:
            for mode, result in case["modes"].items():
                if "speedup" in result:
                    speedups[case["workload"], mode].append(Estimate(**result["speedup"]))
    holds = [
        not estimate.excludes(statistics.geometric_mean(other.value for other in repeats))
        for repeats in speedups.values()
        for estimate in repeats
    ]
    found = f"{sum(holds)} of {len(holds)}"
    yield Target("90% of intervals hold the pooled value", found, statistics.mean(holds) >= 0.9)
    width = statistics.median(e.half_width for repeats in speedups.values() for e in repeats)
    yield Target("median half-width at most 5%", f"{width:.1%}", width <= 0.05)
