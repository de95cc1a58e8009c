"""Is the default speedup the one that an ordinary program gets, and what does precision cost?"""

import functools
import json
import os
import statistics
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tfspeedup import paths
from tfspeedup.stats.estimates import Estimate
from validation.accuracy import FIVE_CASES
from validation.released import released_checkout
from validation.steps import HERE, RELEASE, Target, once, tensorflow, tfspeedup, timed

SMALL = ("tuple_maximum", "forward_jvp", "mlp_inference", "sequential_tuple_step")
APPLICATIONS = ("mobilenet_inference", "recommender_inference", "pinn_training")
TURNS = 4
PRECISION_RUNS = 3


def _plain(names: Sequence[str]) -> dict[str, float]:
    program = (tensorflow().python, HERE / "plain_program.py", sysconfig.get_path("purelib"))
    path = {"PYTHONPATH": f"{paths.SUITE}{os.pathsep}{HERE.parent}"}
    return json.loads(timed(*program, *names, env=path)[1].splitlines()[-1])


def _run(names: Sequence[str], released: bool, *options: str) -> dict:
    folder = released_checkout() if released else None
    return tfspeedup("run", *names, "--tf", RELEASE, *options, checkout=folder)


def _graph_speedups(names: Sequence[str], released: bool) -> dict[str, float]:
    cases = _run(names, released, "--rounds", "2")["cases"]
    # In reverse, so that the first form of each has the last word.
    return {c["workload"]: c["modes"]["graph"]["speedup"]["value"] for c in reversed(cases)}


def against_a_plain_program() -> Iterator[Target]:
    everything = (*SMALL, *APPLICATIONS)
    steps = {
        "today": functools.partial(_graph_speedups, everything, released=False),
        "released": functools.partial(_graph_speedups, SMALL, released=True),
    }
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for turn in range(TURNS):
        for who, measure in steps.items():
            plain = once(f"plain-{turn}-before-{who}", functools.partial(_plain, everything))
            for kind, speedups in (("plain", plain), (who, once(f"plain-{turn}-{who}", measure))):
                for name, value in speedups.items():
                    found[kind][name].append(value)
    mean = statistics.geometric_mean
    today, released = (
        {name: mean(values) / mean(found["plain"][name]) for name, values in found[who].items()}
        for who in steps
    )
    median, before = (statistics.median(ratios.values()) for ratios in (today, released))
    text = f"{median:.2f}; released {before:.2f}"
    yield Target("median speedup within 5% of a plain program's", text, abs(median - 1) <= 0.05)
    for name, ratio in today.items():
        text = f"{ratio:.2f}" + (f"; released {released[name]:.2f}" if name in released else "")
        yield Target(f"{name} within 12% of it", text, abs(ratio - 1) <= 0.12)


def _cost_of_precision(run: dict) -> float:
    modes = [mode for case in run["cases"] for mode in case["modes"].values()]
    widths = [Estimate(**mode["speedup"]).half_width for mode in modes if "speedup" in mode]
    return run["seconds"] * statistics.geometric_mean(widths) ** 2


def precision_per_minute() -> Iterator[Target]:
    ratios = []
    for number in range(PRECISION_RUNS):
        today, released = (
            once(f"precision-{number}-{old}", functools.partial(_run, FIVE_CASES, old))
            for old in (False, True)
        )
        ratios.append(_cost_of_precision(today) / _cost_of_precision(released))
    ratio = statistics.geometric_mean(ratios)
    text = f"{ratio:.2f} ({', '.join(f'{each:.2f}' for each in ratios)})"
    yield Target("seconds times squared half-width at most half the released", text, ratio <= 0.5)
