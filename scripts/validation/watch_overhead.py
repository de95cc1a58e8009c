"""What does watching cost?

Two processes of one program differ by more than the targets. So each process takes turns with the
recorder on and off, and a whole run under the command adds what starting and polling cost.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfspeedup import paths
from validation.steps import HERE, Target, once, tensorflow, timed

PROGRAM = HERE / "programs" / "watched_loops.py"
PROCESSES = 3
LARGEST_GROWTH_BYTES = 1_000_000
ESTIMATE_OVER_MEASURED = """
import statistics
from tfspeedup.features.watch.machine_speed import estimated_fixed_cost_s
from tfspeedup.worker.timing.fixed_cost import fixed_cost_s
print(statistics.median(estimated_fixed_cost_s.__wrapped__() / fixed_cost_s() for _ in range(30)))
"""


def _printed(*arguments: str | Path) -> Any:
    """Run TensorFlow's Python with this checkout on its path, and read the JSON that it prints."""
    variables = {"PYTHONPATH": str(paths.SUITE)}
    return json.loads(timed(tensorflow().python, *arguments, env=variables)[1])


def _ratio(loop: str, number: int) -> dict[str, float]:
    return once(f"watch-{loop}-{number}", lambda: _printed(PROGRAM, loop))


def _million_calls() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "watch.json")
        watch = [sys.executable, "-m", "tfspeedup", "watch", "--json", str(report)]
        found = json.loads(timed(*watch, "--", tensorflow().python, PROGRAM, "memory")[1])
        return {**found, "calls": json.loads(report.read_bytes())["functions"][0]["calls"]}


def overhead() -> Iterator[Target]:
    memory = once("watch-memory", _million_calls)
    host = memory["host_share"]
    for loop, what, limit in (("keras", "Keras training", 0.02), ("tiny", "tiny graph calls", 0.1)):
        runs = [_ratio(loop, number) for number in range(PROCESSES)]
        cost = statistics.median(run["ratio"] for run in runs) - 1
        each = ", ".join(f"{run['ratio'] - 1:+.1%}" for run in runs)
        step_us = statistics.median(run["step_s"] for run in runs) * 1e6
        found = (
            f"{cost:+.1%} ({each}) of a {step_us:,.0f} µs step, and {host:.1%} of a core in the "
            f"host; starting takes {runs[0]['start_s']:.2f} s"
        )
        yield Target(f"watching costs at most {limit:.0%} on {what}", found, cost + host <= limit)
    found = f"{memory['growth'] / 1000:+,.0f} kB; {memory['calls']:,} calls were counted"
    is_flat = memory["growth"] <= LARGEST_GROWTH_BYTES and memory["calls"] == 1_000_000
    yield Target("memory stays flat over a million calls", found, is_flat)


def machine_speed() -> Iterator[Target]:
    ratio = once("watch-speed", lambda: _printed("-c", ESTIMATE_OVER_MEASURED))
    goal = "the fixed cost that `watch` estimates is within 1.3x of the measured one"
    yield Target(goal, f"{ratio:.2f} of it", 1 / 1.3 <= ratio <= 1.3)
