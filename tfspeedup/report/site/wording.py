"""The site's sentences, each computed from results."""

import shlex
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from tfspeedup.records import FULL_ROUNDS
from tfspeedup.stats import units
from tfspeedup.stats.estimates import Estimate, ratio
from tfspeedup.stats.sweeps import Curve
from tfspeedup.stats.views import Subject, View

# An alternative within this factor makes no practical difference.
NOTABLE = 1.1


class Alternative(NamedTuple):
    name: str
    against: str
    per_call: Estimate
    first_call: Estimate | None

    @property
    def conclusion(self) -> str:
        parts = [
            f"{what} {effect}"
            for what, cost in (("each call", self.per_call), ("the first call", self.first_call))
            if cost and (effect := _effect(cost))
        ]
        return f"{' and '.join(parts) or 'no clear difference'}."


def _effect(cost: Estimate) -> str | None:
    if not cost.excludes(1) or 1 / NOTABLE < cost.value < NOTABLE:
        return None
    if cost.value > 1:
        return f"takes {units.number(cost.value, 2)} times as long"
    return f"takes {1 - cost.value:.0%} less time"


def alternatives(subject: Subject) -> Iterator[Alternative]:
    """Other forms against the first, and tf.function's options against plain graph mode."""
    graph = subject.summary("graph")
    has_graphs = any(summary.arm.mode != "eager" for summary in subject.summaries)
    for summary in subject.summaries:
        arm = summary.arm
        if summary.form_cost and (arm.mode != "eager" or not has_graphs):
            against = f"{subject.record.forms[0]} ({arm.mode})"
            yield Alternative(
                str(arm.form), against, summary.form_cost, summary.form_first_call_cost
            )
        elif graph and arm.status == graph.arm.status == "ok":
            cost = ratio(arm, graph.arm)
            if cost and arm.mode not in ("eager", "graph", "xla"):
                yield Alternative(arm.mode, "graph", cost, ratio(arm, graph.arm, "first_call_s"))


def answer(view: View) -> str:
    summaries = [
        summary
        for subject in filter(view.is_current, view.subjects)
        if (summary := subject.summary("graph")) and not summary.inflated
    ]
    speedups = [summary.speedup for summary in summaries if summary.speedup]
    if not speedups:
        return "No workload here has a current graph result with a fair eager baseline."
    faster, slower = sum(s.low > 1 for s in speedups), sum(s.high < 1 for s in speedups)
    values = sorted(speedups, key=lambda speedup: speedup.value)
    text = (
        f"tf.function is faster than eager in {faster} of {len(speedups)} workloads and slower in "
        f"{slower}. Its speedup runs from {units.times(values[0])} to {units.times(values[-1])}."
    )
    wins = [s.break_even_calls or 0 for s in summaries if s.speedup and s.speedup.low > 1]
    if wins:
        calls = units.number(statistics.median(wins), 2).removesuffix(".0")
        text += f" Where it wins, it repays its first call after a median of {calls} calls."
    return text


def crossover(curve: Curve) -> str:
    if found := curve.crossover:
        action = "overtakes eager" if found.overtakes else "falls behind eager"
        return (
            f"{action} near {found.size:,.0f} (between {found.between[0]} and {found.between[1]})"
        )
    speedups = curve.speedups.values()
    if not speedups:
        return ""
    if all(speedup.low > 1 for speedup in speedups):
        return "faster at every size"
    return "slower at every size" if all(s.high < 1 for s in speedups) else "no clear crossover"


def command(subject: Subject) -> str:
    record, install = subject.record, subject.headline.install
    words = ["tfspeedup", "run", record.workload, "--tf", install.release]
    words += ["--sweep"] * bool(subject.curves)
    words += ["--device", record.device] * (record.device != "cpu")
    words += ["--rounds", str(record.rounds)] * (record.rounds != FULL_ROUNDS)
    is_parallel = subject.workload and subject.workload.parallel
    words += ["--unpinned"] * (not record.layout.pinned and not is_parallel)
    return shlex.join(words)
