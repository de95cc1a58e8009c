"""Fits the law to measured cases, and finds how far off it is on a workload that it never saw."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfspeedup.records.record import Counts
from tfspeedup.stats.answers import Answer, is_compiled
from tfspeedup.stats.choice import can_be_relied_on
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.law import Law

FEWEST_WORKLOADS = 6
# Beside a call that takes this many fixed costs, the fixed cost matters little.
LONG_CALL = 10
DOUBLING_OPS_S, EXPONENTS = np.geomspace(20e-6, 20e-3, 301), np.linspace(0.5, 3, 26)


@dataclass(frozen=True)
class Point:
    """One case, whose fastest plain graph has a speedup that can be relied on."""

    workload: str
    title: str
    eager_s: float
    speedup: Estimate
    eager: Counts
    graph: Counts
    is_other_form: bool
    xla_gain: Estimate | None
    fixed_cost_s: float | None

    @property
    def op_s(self) -> float:
        assert self.eager.eager_ops
        return self.eager_s / self.eager.eager_ops


@dataclass(frozen=True)
class Fit:
    law: Law
    forecasts: list[tuple[Point, float]]
    """Each case's speedup by a law that was fitted without its workload."""

    def error(self, quantile: float = 0.5) -> float:
        """The factor within which this share of the forecasts lies."""
        logs = [abs(np.log(point.speedup.value / said)) for point, said in self.forecasts]
        return float(np.exp(np.quantile(logs, quantile)))

    def is_long(self, point: Point) -> bool:
        return point.eager_s >= LONG_CALL * self.law.fixed_cost_s


def point_of(workload: str, title: str, answer: Answer) -> Point | None:
    eager, best, xla = answer.baseline, answer.best, answer.best_xla
    if not (eager and eager.steady and eager.arm.counts and best and best.arm.counts):
        return None
    if (
        not (best.fair_speedup and can_be_relied_on(best))
        or is_compiled(best.arm)
        or answer.is_over_default
    ):
        return None
    gain = answer.xla_gain if xla and can_be_relied_on(xla) else None
    arms = eager.arm.counts, best.arm.counts, eager.arm.form != best.arm.form
    fixed_s = best.arm.graph_fixed_cost_s
    return Point(workload, title, eager.steady.value, best.fair_speedup, *arms, gain, fixed_s)


def stored_fixed_cost(points: Sequence[Point]) -> float | None:
    stored = [point.fixed_cost_s for point in points if point.fixed_cost_s]
    return statistics.median(stored) if stored else None


def fit(points: Sequence[Point]) -> Fit | None:
    """Search a grid for the least sum of errors on a log scale, which a few wild cases cannot sway.

    Where no record has the fixed cost, the five quickest graph calls stand for it.
    """
    points = [point for point in points if point.eager.eager_ops]
    names = np.array([point.workload for point in points])
    if len(set(names)) < FEWEST_WORKLOADS:
        return None
    eager_s, op_s, measured = np.array([(p.eager_s, p.op_s, p.speedup.value) for p in points]).T
    fixed_s = stored_fixed_cost(points) or float(np.median(np.sort(eager_s / measured)[:5]))
    covered = tuple(np.sort(op_s)[[1, -2]].tolist())  # One far case does not stretch the range.
    doubling, exponent = (axis.reshape(-1, 1) for axis in np.meshgrid(DOUBLING_OPS_S, EXPONENTS))
    said = Law(doubling, exponent, fixed_s, covered).speedup(op_s, eager_s / op_s)  # type: ignore[arg-type]
    errors = np.abs(np.log(said / measured))
    without = {name: (errors @ (names != name)).argmin() for name in set(names)}
    best = errors.sum(axis=1).argmin()
    law = Law(doubling[best].item(), exponent[best].item(), fixed_s, covered)
    return Fit(law, [(p, float(said[without[p.workload], i])) for i, p in enumerate(points)])
