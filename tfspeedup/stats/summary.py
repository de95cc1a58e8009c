"""What a record says about each arm: its times, its speedup and its break-even."""

import math
import statistics
from dataclasses import dataclass, replace

from tfspeedup.records.record import Arm, Record
from tfspeedup.stats.estimates import Estimate, estimate, ratio

# A speedup over a shorter eager call reads up to this much above a plain program's. The cause is
# not known, so its interval reaches that much lower.
TINY_CALL_S, TINY_CALL_BIAS = 100e-6, 1.2


@dataclass(frozen=True)
class FirstCallParts:
    autograph_s: float
    tracing_s: float
    optimise_s: float
    """Graph optimisation or XLA compilation, with all else that only the first call does."""
    execute_s: float


@dataclass(frozen=True)
class Summary:
    arm: Arm
    steady: Estimate | None = None
    first_call: Estimate | None = None
    trace: Estimate | None = None
    speedup: Estimate | None = None
    as_called: Estimate | None = None
    """Time per call over the rest of the first pass, with any tracing and compiling in it."""
    as_called_speedup: Estimate | None = None
    break_even: Estimate | None = None
    """The calls that repay the first. If there is a speedup and this is None, none do."""
    form_cost: Estimate | None = None
    """The time per call over that of the recommended form in the same mode."""
    form_first_call_cost: Estimate | None = None
    peak_memory_bytes: int | None = None
    peak_device_memory_bytes: int | None = None
    inflated: bool = False
    """The eager baseline builds a graph on every call."""

    @property
    def label(self) -> str:
        return self.arm.label

    @property
    def break_even_calls(self) -> int | None:
        return round(self.break_even.value) if self.break_even else None

    def time(self, metric: str) -> Estimate | None:
        return {
            "steady_s": self.steady,
            "first_call_s": self.first_call,
            "trace_s": self.trace,
            "as_called_s": self.as_called,
        }[metric]

    @property
    def fair_speedup(self) -> Estimate | None:
        """The speedup, or None over a baseline that builds graphs, which would overstate it."""
        return None if self.inflated else self.speedup

    @property
    def first_call_parts(self) -> FirstCallParts | None:
        if not (self.first_call and self.steady):
            return None
        trace = self.trace.value if self.trace else 0.0
        autograph = estimate(self.arm, "autograph_s")
        autograph_s = min(autograph.value, trace) if autograph else 0.0
        rest = max(0.0, self.first_call.value - trace)
        # An arm that traces on every call has tracing in its steady state too.
        execute = 0.0 if builds_graphs(self.arm) else min(self.steady.value, rest)
        return FirstCallParts(autograph_s, trace - autograph_s, rest - execute, execute)


def builds_graphs(arm: Arm) -> bool:
    """Tells whether the arm builds a graph on every call, however warm it is."""
    return bool(arm.counts and arm.counts.graphs_per_call)


def hidden_builds(arm: Arm) -> int:
    """Counts the later calls that traced or compiled, which replayed inputs no longer do."""
    counts = arm.counts
    return 0 if not counts or arm.endless or counts.graphs_per_call else counts.late_builds


def summarise(record: Record, arm: Arm, baseline: Arm | None = None) -> Summary:
    """Work out an arm's figures. Speedups are over `baseline`, or else its form run eagerly."""
    if not arm.is_timed:
        return Summary(arm)
    agrees = arm.status == "ok"
    saved = (each for each in record.arms if each.as_saved and each.install == arm.install)
    eager = baseline or next(saved, None) or record.arm(arm.install, arm.form, "eager")
    eager = eager if eager and eager is not arm and eager.status == "ok" and agrees else None
    speedup = _speedup(eager, arm) if eager else None
    best = record.arm(arm.install, record.forms[0], arm.mode)
    best = best if best and best is not arm and best.status == "ok" and agrees else None
    return Summary(
        arm=arm,
        steady=estimate(arm, "steady_s"),
        first_call=estimate(arm, "first_call_s"),
        trace=estimate(arm, "trace_s") if arm.mode != "eager" else None,
        speedup=speedup,
        as_called=estimate(arm, "as_called_s"),
        as_called_speedup=ratio(eager, arm, "as_called_s") if eager else None,
        break_even=_break_even(eager, arm, speedup) if eager and speedup else None,
        form_cost=ratio(arm, best) if best else None,
        form_first_call_cost=ratio(arm, best, "first_call_s") if best else None,
        peak_memory_bytes=_median_bytes(arm, "peak_memory_bytes"),
        peak_device_memory_bytes=_median_bytes(arm, "peak_device_memory_bytes"),
        inflated=bool(eager and builds_graphs(eager)),
    )


def _speedup(eager: Arm, arm: Arm) -> Estimate | None:
    found, time = ratio(eager, arm), estimate(eager, "steady_s")
    if found and time and time.value < TINY_CALL_S and eager.mode == "eager" != arm.mode:
        return replace(found, low=found.low / TINY_CALL_BIAS)
    return found


def _median_bytes(arm: Arm, name: str) -> int | None:
    values = [value for sample in arm.samples if (value := getattr(sample, name)) is not None]
    return round(statistics.median(values)) if values else None


def one_off_cost(arm: Arm) -> float:
    """Adds up what the first call takes beyond a warm one, and later traces and compilations."""
    steady, first = estimate(arm, "steady_s"), estimate(arm, "first_call_s")
    assert steady and first
    cost = first.value - steady.value
    if arm.counts and arm.counts.late_builds and (rest := estimate(arm, "as_called_s")):
        cost += max(0.0, rest.value - steady.value) * (arm.first_pass_calls - 1)
    return cost


def _break_even(eager: Arm, arm: Arm, speedup: Estimate) -> Estimate | None:
    """The number of calls from which the arm's total time stays below eager's.

    It is the extra one-off cost over the saving per call. On each side of its interval, the
    relative errors of the first call, eager's time and the speedup add in quadrature. The upper
    end is infinite if the speedup's interval reaches down to 1x.
    """
    time, first = estimate(eager, "steady_s"), estimate(arm, "first_call_s")
    if speedup.value <= 1 or not (time and first):
        return None
    cost = one_off_cost(arm) - one_off_cost(eager)
    if cost <= 0:
        return Estimate(1, 1, 1 if speedup.low > 1 else math.inf)
    saved_share = 1 - 1 / speedup.value

    def spread(first_s: float, eager_s: float, gain: float) -> float:
        of_cost, of_share = 1 + (first_s - first.value) / cost, (1 - 1 / gain) / saved_share
        factors = of_cost, eager_s / time.value, of_share
        return math.exp(math.hypot(*map(math.log, factors))) if min(factors) > 0 else math.inf

    calls = cost / (time.value * saved_share)
    fewest = calls / spread(first.low, time.high, speedup.high)
    most = calls * spread(first.high, time.low, speedup.low)
    return Estimate(*(n if n == math.inf else max(1, math.ceil(n)) for n in (calls, fewest, most)))


def warm_share(old: Arm, new: Arm) -> float:
    """The share of a change in the first call that every call has. 0 if that is not clear."""
    added = []
    for metric in ("steady_s", "first_call_s"):
        time, change = estimate(old, metric), ratio(new, old, metric)
        if not (time and change and change.excludes(1)):
            return 0
        added.append(time.value * (change.value - 1))
    return max(0, min(1, added[0] / added[1]))
