"""Numbers as people read them, with no more digits than the measurement supports."""

import math
from collections.abc import Callable

from tfspeedup.modes import runs_a_graph
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.summary import Summary

METRIC_NAMES = {
    "steady_s": "per call",
    "first_call_s": "first call",
    "trace_s": "tracing",
    "as_called_s": "as called",
}


def number(value: float, digits: int = 3) -> str:
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def _unit(value: float, digits: int) -> tuple[str, float]:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if abs(value) >= (1 - 0.5 / 10**digits) * size:  # 999.7 ms is shown as 1.00 s.
            return unit, size
    return "ns", 1e-9


def seconds(value: float | Estimate | None, digits: int = 3) -> str:
    if value is None:
        return ""
    value = value.value if isinstance(value, Estimate) else value
    unit, size = _unit(value, digits)
    return f"{number(value / size, digits)} {unit}"


def seconds_with_error(estimate: Estimate | None, digits: int = 3) -> str:
    """Format a time with a ±, or by its ends if the interval is wide, and so far from symmetric."""
    if not estimate:
        return ""
    if not is_rough(estimate):
        return f"{seconds(estimate, digits)} ±{max(estimate.half_width, 0.01):.0%}"
    _, size = _unit(estimate.value, digits)
    low, high = (number(end / size, 2) for end in (estimate.low, estimate.high))
    return f"{seconds(estimate, digits)} ({low}-{high})"


def duration(estimate: Estimate | None, digits: int = 3) -> str:
    """Format a time for a sentence or a crowded table, where only a wide interval is shown."""
    show = seconds_with_error if is_rough(estimate) else seconds
    return show(estimate, digits)


def size(value: float | None) -> str:
    if value is None:
        return ""
    return f"{number(value / 1e6, 2)} MB" if abs(value) >= 1e6 else f"{number(value / 1e3, 2)} kB"


def with_range(show: Callable[[float], str], estimate: Estimate | None) -> str:
    if not estimate:
        return ""
    return f"{show(estimate.value)} ({show(estimate.low)} to {show(estimate.high)})"


def _factor(value: float) -> str:
    return number(value, 3 if value >= 1 else 2)


def times(estimate: Estimate | None) -> str:
    return f"{_factor(estimate.value)}x" if estimate else ""


def bounds(estimate: Estimate | None) -> str:
    return f"{_factor(estimate.low)}-{_factor(estimate.high)}" if estimate else ""


def times_with_bounds(estimate: Estimate | None) -> str:
    return f"{times(estimate)} ({bounds(estimate)})" if estimate else ""


def factor(estimate: Estimate | None) -> str:
    """Format a ratio for a sentence or a crowded table, where only a wide interval is shown."""
    return times_with_bounds(estimate) if is_rough(estimate) else times(estimate)


def speedup(row: Summary, baseline: Summary | None) -> tuple[str, str]:
    """Gives the figure and its interval, or else the reason why there is none."""
    if row.arm.status != "ok":
        return row.arm.status, ""
    if row is baseline:
        return "baseline", ""
    if not row.speedup:
        return "too few rounds" if baseline or not row.steady else "no baseline", ""
    if row.inflated:
        return "no fair baseline", ""
    return times(row.speedup), bounds(row.speedup)


def percent_change(estimate: Estimate) -> str:
    return f"{estimate.value - 1:+.1%} ({estimate.low - 1:+.1%} to {estimate.high - 1:+.1%})"


def break_even(summary: Summary) -> str:
    if not summary.speedup:
        return ""
    if not summary.speedup.excludes(1):
        return "unclear"
    calls = summary.break_even_calls
    return "never" if calls is None else count(calls)


def count(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.0f}"


def with_calls(text: str) -> str:
    """Adds the unit to a break-even, unless that is a word such as "never"."""
    calls, space, interval = text.partition(" ")
    if not calls[-1:].isdigit():
        return text
    return f"{calls} {'call' if calls == '1' else 'calls'}{space}{interval}"


def repaid_after(row: Summary, with_interval: bool = False) -> str:
    """Gives the break-even for a table, where only a graph with a fair baseline has one."""
    if not (row.fair_speedup and runs_a_graph(row.arm.mode)):
        return ""
    text, calls = break_even(row), row.break_even
    if not (calls and calls.high < math.inf and (with_interval or is_rough(calls))):
        return text
    return text if calls.low == calls.high else f"{text} ({count(calls.low)}-{count(calls.high)})"


# An interval whose ends differ by more than this factor is never left out, or given as a ±.
WIDEST_INTERVAL = 2.0


def is_rough(estimate: Estimate | None) -> bool:
    return bool(estimate and estimate.high > WIDEST_INTERVAL * estimate.low)


def about(forecast: Estimate) -> str:
    value, low, high = (number(x, 2) for x in (forecast.value, forecast.low, forecast.high))
    return f"about {value}x ({low} to {high})"
