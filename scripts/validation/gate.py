"""Does `compare` keep quiet when nothing changed, and speak when something did?"""

import contextlib
import functools
import statistics
from collections.abc import Iterator

from validation.disturbances import bursty_hog, slowed_python
from validation.steps import RELEASE, Target, once, tfspeedup

# Each in eager, graph and XLA: 12 cells.
GATE_CASES = ("tuple_maximum", "bool_flag", "forward_jvp", "mlp_inference")
IDENTICAL_RUNS = 20


def _steady(run: dict) -> list[dict]:
    return [change for change in run["changes"] if change["metric"] == "steady_s"]


def _identical_run(number: int) -> dict:
    with bursty_hog(number) if number % 2 else contextlib.nullcontext():
        return tfspeedup("compare", RELEASE, RELEASE, *GATE_CASES)


def identical_installs() -> Iterator[Target]:
    runs = [
        once(f"identical-{number}", functools.partial(_identical_run, number))
        for number in range(IDENTICAL_RUNS)
    ]
    alarms = sum(
        bool(run["status_changes"])
        or any(change["verdict"] in ("slower", "faster") for change in run["changes"])
        for run in runs
    )
    yield Target("no run reports a change", f"{alarms} of {len(runs)}", not alarms)
    quiet = runs[::2]
    same = [change["verdict"] == "same" for run in quiet for change in _steady(run)]
    found = f"{sum(same)} of {len(same)}"
    yield Target("80% of quiet cells reach `same`", found, statistics.mean(same) >= 0.8)
    seconds = statistics.median(run["seconds"] for run in quiet)
    yield Target("12 cells compare in 6 minutes", f"{seconds:.0f} s", seconds <= 360)


def _injected_run(percent: int) -> dict:
    return tfspeedup("compare", RELEASE, slowed_python(percent), *GATE_CASES)


def injected_slowdowns() -> Iterator[Target]:
    for percent, share in ((10, 1.0), (5, 0.8), (3, 0.8)):
        cells = _steady(once(f"injected-{percent}", functools.partial(_injected_run, percent)))
        caught = [cell["verdict"] == "slower" for cell in cells if cell["mode"] != "eager"]
        wrong = sum(cell["verdict"] == "slower" for cell in cells if cell["mode"] == "eager")
        yield Target(
            f"{percent}% added: {share:.0%} of those cells are `slower`, and no eager cell",
            f"{sum(caught)} of {len(caught)}, and {wrong} eager",
            statistics.mean(caught) >= share and not wrong,
        )


def keras_upgrade() -> Iterator[Target]:
    run = once("keras", lambda: tfspeedup("compare", "2.15.1", "2.16.1", "sequential_tuple_step"))
    (eager,) = [cell for cell in _steady(run) if cell["mode"] == "eager"]
    found = "{verdict}, {value:.2f}x ({low:.2f} to {high:.2f})".format(**eager, **eager["ratio"])
    yield Target("2.16.1's eager Keras step is slower", found, eager["verdict"] == "slower")
